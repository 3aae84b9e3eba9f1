"""A parser for each kind of option, from the text as it was typed to a checked value."""
