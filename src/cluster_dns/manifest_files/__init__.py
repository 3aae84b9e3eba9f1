"""Someone's own DNS manifests, as `-f` gives them: what they hold, and what is wrong with them."""
