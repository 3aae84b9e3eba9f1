"""The API server: a client over lightkube, watches, the Lease, and time limits."""
