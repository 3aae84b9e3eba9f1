# juju deploy charmed-kubernetes --overlay deploy/overlay.yaml, after `charmcraft pack`.
# Leave the control plane's own dns-provider alone until this charm's status says that it is safe.
applications:
  cluster-dns:
    charm: ../cluster-dns_amd64.charm
    num_units: 1
    to: [kubernetes-control-plane/0]  # from there it can ask the DNS pods real questions
relations:
  - [cluster-dns:dns-provider, kubernetes-control-plane:dns-provider]
  - [cluster-dns:kube-control, kubernetes-control-plane:kube-control]
  - [cluster-dns:certificates, easyrsa:client]
