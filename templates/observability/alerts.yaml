# %%juju_topology%% becomes the label matchers of this model and application.
- alert: ClusterDnsDown
  expr: absent(up{%%juju_topology%%,container!="cache"} == 1)
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: No DNS pod can be scraped.
    description: >-
      Run the status action. The targets are renewed on each hook, so this waits for two of the
      default update-status intervals.
- alert: ClusterDnsPodDown
  expr: max by (pod, node) (up{%%juju_topology%%,container!="cache"}) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: DNS pod {{ $labels.pod }} on {{ $labels.node }} cannot be scraped.
    description: Run the status action to see the pod's own reason.
- alert: ClusterDnsErrors
  expr: >-
    sum(rate(coredns_dns_responses_total{%%juju_topology%%,container!="cache",rcode="SERVFAIL"}[5m]))
    / sum(rate(coredns_dns_responses_total{%%juju_topology%%,container!="cache"}[5m])) > 0.03
    or sum(rate(kubedns_probe_dnsmasq_errors{%%juju_topology%%}[5m]))
    / count(kubedns_probe_dnsmasq_errors{%%juju_topology%%}) > 0.03
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: Over 3% of DNS queries fail.
    description: Run the verify action to see which kind of name fails, and on which pod.
- alert: ClusterDnsSlow
  expr: >-
    histogram_quantile(0.99,
    sum by (le) (rate(coredns_dns_request_duration_seconds_bucket{%%juju_topology%%,container!="cache"}[5m]))) > 1
    or histogram_quantile(0.99,
    sum by (le) (rate(kubedns_probe_dnsmasq_latency_ms_bucket{%%juju_topology%%}[5m]))) / 1000 > 1
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: One DNS query in a hundred takes over a second.
    description: Check the upstream resolvers, then run the recommend-resources action.
- alert: ClusterDnsUpstreamFailing
  expr: >-
    sum(rate(coredns_forward_healthcheck_broken_total{%%juju_topology%%}[5m])) > 0
    or sum(rate(kubedns_probe_kubedns_errors{%%juju_topology%%}[5m])) > 0.03
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: Every upstream of a DNS forwarder is failing.
    description: >-
      For CoreDNS, check upstreams and stub-domains. For kube-dns, this is kubedns behind dnsmasq;
      it has no metric for outside resolvers.
- alert: ClusterDnsCacheDown
  expr: max by (node) (up{%%juju_topology%%,container="cache"}) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The node cache on {{ $labels.node }} cannot be scraped.
    description: That node's queries go to other nodes' caches. Run the status action.
- alert: ClusterDnsCacheErrors
  expr: >-
    sum by (node) (rate(coredns_dns_responses_total{%%juju_topology%%,container="cache",rcode="SERVFAIL"}[5m]))
    / sum by (node) (rate(coredns_dns_responses_total{%%juju_topology%%,container="cache"}[5m])) > 0.03
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: Over 3% of the queries to the node cache on {{ $labels.node }} fail.
    description: Unless ClusterDnsErrors fires too, that node cannot reach the servers. Run the verify action.
- alert: ClusterDnsPanics
  expr: sum by (pod) (increase(coredns_panics_total{%%juju_topology%%}[10m])) > 0
  labels: {severity: critical}
  annotations:
    summary: CoreDNS in {{ $labels.pod }} has panicked.
    description: Read the pod's log, and set a newer coredns-image.
- alert: ClusterDnsRequiredName
  expr: vector(1)
  labels: {severity: critical}
  annotations:
    summary: The required name {{ $labels.name }} did not resolve at the charm's last hook.
    description: Run the diagnose action with that name.
