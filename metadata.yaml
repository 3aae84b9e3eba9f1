name: cluster-dns
display-name: Cluster DNS
summary: Owns a Kubernetes cluster's DNS, and tries each change before it serves.
description: |
  Runs CoreDNS or kube-dns behind the cluster's DNS Service. It takes over the DNS that is
  there, switches provider and gives DNS away again, drains the old pods, and keeps what you tuned.

  The charm has no workload of its own, and runs on a machine or a Kubernetes model.
website: https://kubernetes.io/docs/concepts/services-networking/dns-pod-service/
docs: https://charmhub.io/cluster-dns/docs
# The project has no public repository yet, so these two lead to the charm's listing.
source: https://charmhub.io/cluster-dns
issues: https://charmhub.io/cluster-dns
assumes:
  - juju >= 3.4

provides:
  dns-provider:
    interface: kube-dns
    optional: true
    description: Tells the control plane the DNS address, domain and port, once they are served.
  dns-record:
    interface: dns_record
    optional: true
    description: Lets a charm ask for records in the zones that delegated-zones gives it.
  metrics-endpoint:
    interface: prometheus_scrape
    optional: true
    description: Scrape jobs and alert rules, for a Prometheus that can reach the DNS pods.
  grafana-dashboard:
    interface: grafana_dashboard
    optional: true
    description: A dashboard for both providers.
  cos-agent:
    interface: cos_agent
    optional: true
    description: Scrape jobs, alert rules and the dashboard, for an agent on a machine.

requires:
  kube-control:
    interface: kube-control
    limit: 1
    optional: true
    description: Credentials and the registry mirror, from Charmed Kubernetes.
  certificates:
    interface: tls-certificates
    limit: 1
    optional: true
    description: The CA of Charmed Kubernetes's API server.

peers:
  peers:
    interface: cluster_dns_peers
