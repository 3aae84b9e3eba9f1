"""CoreDNS's configuration: parse it, read what it does, and lay options over it."""
