from fisherline.cli.app import main

main()
