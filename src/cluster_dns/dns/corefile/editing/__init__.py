"""Edit a Corefile: lay options over it, and make it suit a release and a pod."""
