"""The one loop: a reconcile pass, the driver that repeats it, and what carries out its writes."""
