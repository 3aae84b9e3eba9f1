# A GitHub workflow that tests each pull request's dns.yaml on the cluster, and applies it once merged.
# Set the variable CLUSTER_DNS_SOURCE to a wheel's or this repository's URL, as pip takes it,
# and the secret KUBECONFIG to a kubeconfig with the rights in deploy/rbac.yaml.
name: DNS
on:
  pull_request:
    paths: [dns.yaml]
  push:
    branches: [main]
    paths: [dns.yaml]
permissions:
  contents: read
concurrency: dns

jobs:
  dns:
    runs-on: ubuntu-24.04
    env:
      KUBECONFIG: ${{ github.workspace }}/kubeconfig
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ vars.CLUSTER_DNS_SOURCE }}
      - run: cluster-dns check --config dns.yaml
      - run: printenv CONTENT > "$KUBECONFIG"
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
      - run: cluster-dns plan --config dns.yaml --canary
      - if: github.event_name == 'push'
        run: cluster-dns apply --config dns.yaml
