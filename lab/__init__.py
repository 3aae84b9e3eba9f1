"""A local Kubernetes cluster and a Juju hook runner, for the demo, the tests and the benchmarks."""
