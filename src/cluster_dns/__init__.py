"""Everything but Juju. `reconcile.py` runs the steps in order, and is the place to start."""

__version__ = "1.1.0"
