"""What is stored about a cluster, and what is observed of it."""
