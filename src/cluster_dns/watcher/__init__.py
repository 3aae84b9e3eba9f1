"""The watcher: a process that has a hook run when there is something to do, and does no more."""
