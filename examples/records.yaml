# Names of your own, answered by cluster DNS itself.
cluster-dns:
  records: |
    db.example: 10.0.0.7
    "*.apps.example": 10.0.0.8
  rewrites: |
    api.example: kubernetes.default.svc.cluster.local
  blocked-domains: ads.example.com
