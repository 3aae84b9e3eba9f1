"""The node agent: it stands in for the kubelet, and runs pods as plain processes."""
