# A cluster with no way out: outside names are denied at once, and images come from a mirror.
cluster-dns:
  upstreams: none
  image-registry: mirror.example:5000/k8s
  records: |
    mirror.example: 10.0.0.5
