"""From the cluster to `Observed`."""
