"""Find the credentials for a cluster, as kubectl would."""
