"""The command line: the charm's own core, without Juju."""
