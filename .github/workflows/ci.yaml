name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  lab:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}  # tests refresh from released commits
      - run: sudo .ci/run

  juju:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Start Juju on LXD, and a cluster beside it
        run: |
          sudo snap install --classic concierge
          sudo concierge prepare --preset machine --juju-channel 3.6/stable  # pytest-operator needs Juju 3
          sudo iptables -P FORWARD ACCEPT
          sudo snap install --classic microk8s
          sudo snap install --classic kubectl
          sudo microk8s status --wait-ready
          sudo microk8s config | tee "$RUNNER_TEMP/kubeconfig" >/dev/null
      - name: Run the scenarios
        env:
          DISPOSABLE_CLUSTER: "1"
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
        run: make integration
