# After `charmcraft pack`:
# juju deploy charmed-kubernetes --overlay deploy/overlay.yaml
# Leave the control plane's own dns-provider alone until this charm's status says that it is safe.
applications:
  cluster-dns:
    charm: ../cluster-dns_amd64.charm
    num_units: 1
    # The unit gets a machine of its own, since those of 1.30 to 1.32 are Ubuntu 22.04. From 1.33,
    # add `to: [kubernetes-control-plane/0]`: from there it can ask the DNS pods real questions.
    base: ubuntu@24.04
relations:
  - [cluster-dns:dns-provider, kubernetes-control-plane:dns-provider]
  - [cluster-dns:kube-control, kubernetes-control-plane:kube-control]
  - [cluster-dns:certificates, easyrsa:client]
