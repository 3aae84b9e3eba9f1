name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  lab:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-slow SHARD=1/3, test-slow SHARD=2/3, test-slow SHARD=3/3]
    env:
      LAB_CACHE: /opt/cluster-dns-lab
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}  # tests refresh from released commits
      - uses: actions/cache@v4
        with:
          path: ${{ env.LAB_CACHE }}
          key: lab-${{ matrix.target == 'test' }}-${{ hashFiles('requirements*.txt', 'lab/install.py', 'lab/go.py', 'lab/releases.py') }}
      - run: sudo --preserve-env=LAB_CACHE make ${{ matrix.target }}
      - name: Let the cache be saved
        run: sudo chown -R "$USER" "$LAB_CACHE"

  pack:
    name: pack for ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      matrix:
        include:
          - {platform: amd64, runner: ubuntu-24.04}
          - {platform: arm64, runner: ubuntu-24.04-arm}
    steps:
      - uses: actions/checkout@v4
      - run: sudo make pack
      - uses: actions/upload-artifact@v4
        with:
          name: charm-${{ matrix.platform }}
          path: "*.charm"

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
