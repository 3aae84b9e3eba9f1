"""The command line: the same core as the charm's, behind another edge."""
