"""Turn the objects that are wanted into writes, and delete those that are not."""
