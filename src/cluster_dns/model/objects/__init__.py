"""Kubernetes objects as plain values: their names, how to read them, and writes to them."""
