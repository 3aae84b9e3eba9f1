"""Choose the questions for a canary, and compare its answers with an old pod's."""
