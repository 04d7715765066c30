"""Each loss and link once, as a function of a target and a raw score."""
