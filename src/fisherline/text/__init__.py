"""Strings to integers: normalising, tokens, vocabulary and n-gram features."""
