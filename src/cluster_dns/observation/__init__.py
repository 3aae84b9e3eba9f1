"""Read the cluster into `Observed`, the value that every decision is made from."""
