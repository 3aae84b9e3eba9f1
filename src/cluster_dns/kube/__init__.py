"""All I/O: the API server, through lightkube, and DNS queries to pods."""
