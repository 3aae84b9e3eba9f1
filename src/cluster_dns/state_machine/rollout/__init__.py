"""Replace the revision that serves, and go back to an earlier one."""
