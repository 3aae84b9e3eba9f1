# A GitHub workflow that tests each pull request's change to your own CoreDNS manifests, in dns/.
# Set the variable CLUSTER_DNS_SOURCE to a wheel's or this repository's URL, as pip takes it.
# Make an environment `cluster` with required reviewers, and give it the secret KUBECONFIG:
# a kubeconfig for the account in deploy/test-rbac.yaml.
name: CoreDNS
on:
  pull_request:
    paths: [dns/**]
permissions:
  contents: read
env:
  SOURCE: ${{ vars.CLUSTER_DNS_SOURCE }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$SOURCE"
      - run: cluster-dns check -f dns/

  # It runs the pull request's image with CoreDNS's account, so it waits for a reviewer's approval.
  test:
    needs: check
    environment: cluster
    runs-on: ubuntu-24.04
    env:
      KUBECONFIG: ${{ github.workspace }}/kubeconfig
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$SOURCE"
      - run: printenv CONTENT > "$KUBECONFIG"
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
      - run: cluster-dns test -f dns/
