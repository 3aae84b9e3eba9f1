# A cluster with many lookups: a cache on each node, in front of three servers.
cluster-dns:
  node-cache: true
  replicas: "3"
  resources: |
    requests: {cpu: 100m, memory: 100Mi}
