"""The one way to reach pods: directly if this process can, and otherwise by port-forward."""

import functools
import re
from collections.abc import Iterable

from cluster_dns.comparison.asker import Asker
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.questions import Network, PortForwarder, Transport
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import Role
from cluster_dns.model.state.observed import Observed, Pod, Route
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.probing.metrics import Metrics

NO_ROUTE = "grant pods/portforward, or run this in the pod network"
_LISTENER = re.compile(r"^\s*prometheus\s+\S*:([0-9]{1,5})\b", re.M)


def choose_route(
    network: Network, observed: Observed, unit: str, earlier: Observed | None
) -> Route:
    """Return the route for this pass.

    Where packets vanish, finding that out takes a second, so an earlier pass's finding stands.
    """
    if unit in observed.record.probers:
        return Route.DIRECT
    if earlier and earlier.probes.route in (Route.PORT_FORWARD, Route.NONE):
        return Route.PORT_FORWARD
    query = HealthQuery.of(observed)
    pods = [pod for pod in observed.pods if pod.ready and pod.addresses]
    targets = [
        (pod.addresses[0], port)
        for pod in pods
        for port in (query.for_pod(pod).port, pod.readiness_port)
        if port and pod.role is not Role.AUTOSCALER
    ]
    if not targets:
        return Route.UNKNOWN
    return Route.DIRECT if network.accepts_connections(targets) else Route.PORT_FORWARD


class PodAccess:
    """Questions and metrics for the observed pods, by the route that was chosen for them."""

    def __init__(
        self, dependencies: Dependencies, observed: Observed, more: Iterable[Pod] = ()
    ) -> None:
        self._dependencies, self._observed = dependencies, observed
        self._pods = (*observed.pods, *more)
        self.is_direct = observed.probes.route is Route.DIRECT

    @functools.cached_property
    def forwarded(self) -> PortForwarder:
        pods = {p.addresses[0]: p.key for p in self._pods if p.addresses}
        return self._dependencies.port_forward(self._dependencies.cluster, pods)

    @property
    def is_refused(self) -> bool:
        """Whether the API server has refused to forward a port, so that silence means nothing."""
        return not self.is_direct and self.forwarded.is_refused

    @property
    def transport(self) -> Transport:
        return self._dependencies.network if self.is_direct else self.forwarded

    @property
    def asker(self) -> Asker:
        return Asker(self.transport)

    def reaches_services(self) -> bool:
        """Say whether a kube-proxy serves this process, as the API server's Service shows."""
        return self._dependencies.network.accepts_connections([(self._observed.api_address, 443)])

    def metrics_ports(self, pod: Pod) -> list[int]:
        """Return where the pod may show metrics. A predecessor need not declare that port."""
        inherited = self._observed.record.inherited if pod.role is Role.FOREIGN else None
        written = _LISTENER.findall("\n".join(inherited.files.values())) if inherited else []
        ports = dict.fromkeys((*map(int, written), *reversed(pod.metrics_ports)))
        return [port for port in ports if 0 < port < 65_536] or [names.METRICS_PORT]

    def metrics(self, pod: Pod, port: int) -> Metrics | None:
        """Read metrics. Port-forward also reaches those on localhost, or behind a policy."""
        page = self.transport.http_get(pod.addresses[0], port, "/metrics")
        if not page and self.is_direct:
            page = self.forwarded.http_get(pod.addresses[0], port, "/metrics")
        return Metrics(page.text) if page and page.status == 200 else None
