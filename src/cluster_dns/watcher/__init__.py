"""The watcher: a process that repairs an outage, and has a hook run for all else."""
