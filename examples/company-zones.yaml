# Send a company's zone to its own resolvers, and never roll out a change that breaks its database.
cluster-dns:
  stub-domains: |
    corp.example: [10.1.0.54, 10.1.0.55]
  required-names: db.corp.example
