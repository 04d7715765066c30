"""Each module has a function `cells` that yields `Cell`s, and gets a table of its own."""
