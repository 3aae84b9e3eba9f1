"""The relay: CoreDNS that only forwards. It samples queries, and asks for us from a node."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cluster_dns import templates
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.model.objects import images, installers, names
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state.drain_times import IN_FLIGHT_SECONDS, KUBELET_EXTRA_GRACE
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.revision import ContainerLaunch

DRAIN_SECONDS = 30
MAX_TARGETS = 15  # what CoreDNS's `forward` takes
_OF_A_CONTROLLER = (
    "controller-revision-hash",
    "pod-template-generation",
    "controller-uid",
    "job-name",
)
Listeners = Mapping[int, Sequence[tuple[str, int]]]  # by port, the addresses and ports behind it


class Program(NamedTuple):
    """A CoreDNS image that nodes can pull, and how it is started."""

    image: str
    launch: ContainerLaunch | None = None
    pull_secrets: Sequence[Json] = ()
    limits: Json = {}  # which a quota may insist on


def program(specs: Iterable[Json], record: Record) -> Program:
    """Return the program of the first of these pods that runs CoreDNS, or else our own."""
    coredns, secrets = PROVIDERS["coredns"], list[Json]()
    for spec in specs:
        secrets = secrets or spec.get("imagePullSecrets", [])
        if container := coredns.recognise(spec).get("coredns"):
            own = {"coredns": inherit.launch_of(container)}
            launch = ContainerLaunch(spec.get("securityContext", {}), own)
            limits = container.get("resources", {}).get("limits", {})
            return Program(container["image"], launch, spec.get("imagePullSecrets", []), limits)
    registries = record.settings.registry, record.accepted.cluster_registry
    return Program(images.choose(coredns.images["coredns"], "", "", *registries), None, secrets)


def labels_like(pod_labels: dict[str, str]) -> dict[str, str]:
    """Return a DNS pod's labels, by which Services and NetworkPolicies take the relay for one."""
    marks = installers.portable_marks(pod_labels).items()
    kept = {k: v for k, v in marks if not k.endswith(_OF_A_CONTROLLER)}
    return kept | {k: v for k, v in pod_labels.items() if k == names.ROLE}


def template(
    listeners: Listeners,
    node: str,
    program: Program,
    labels: dict[str, str],
    ports: Sequence[Json] | None = None,
) -> Json:
    """Return the pod's template. Given a Service's `ports`, it logs queries, and drains."""
    takes_queries = ports is not None
    corefile = templates.text(
        "relay/Corefile.j2",
        listeners=listeners,
        takes_queries=takes_queries,
        lameduck=DRAIN_SECONDS - IN_FLIGHT_SECONDS,
    )
    # Clients' queries must not wait for the CPU, and our own must fit on a full node.
    requests = {"cpu": "25m", "memory": "20Mi"} if takes_queries else {"cpu": "0", "memory": "0"}
    return templates.manifests(
        "relay/pod.yaml.j2",
        labels=labels,
        corefile=corefile,
        node=node,
        grace=DRAIN_SECONDS + KUBELET_EXTRA_GRACE if takes_queries else 1,
        in_flight_seconds=IN_FLIGHT_SECONDS,
        takes_queries=takes_queries,
        ports=ports or [],
        image=program.image,
        launch=program.launch,
        pull_secrets=program.pull_secrets,
        resources={"requests": requests, "limits": program.limits},
    )[0]
