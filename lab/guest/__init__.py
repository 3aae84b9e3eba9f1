"""A node with a real kubelet, containerd and runc, under a kernel of its own in QEMU."""
