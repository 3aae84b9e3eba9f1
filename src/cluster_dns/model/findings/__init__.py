"""What can be found about a cluster, and how that is worded as a status."""
