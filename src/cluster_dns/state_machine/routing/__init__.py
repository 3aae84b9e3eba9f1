"""Decide which pods each DNS Service selects, and drain the pods that leave one."""
