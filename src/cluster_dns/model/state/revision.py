"""A revision, which is one exact way of serving DNS, and all that it is rendered from."""

from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.option_values import Options
from cluster_dns.model.objects import manifests, names
from cluster_dns.model.objects.names import Json, Topology

OWN_CONFIG = "<the charm's ConfigMap>"  # in an inherited volume, until that has a name


class DnsService(Frozen, frozen=True):
    """The DNS Service, and what it asks of the pods behind it."""

    name: str = names.SERVICE
    addresses: tuple[str, ...] = ()
    selector: dict[str, str] = {}
    ports: tuple[Json, ...] = ()
    pod_labels: dict[str, str] = {}  # these satisfy other Services on the same pods too
    pod_port: int = 53
    port_names: dict[str, str] = {}  # by "UDP", "TCP" and "metrics"
    prefers_node: bool = False  # whether we have made it prefer a client's own node
    helm_release: dict[str, str] = {}  # the annotations without which Helm would not adopt it


class ContainerLaunch(Frozen, frozen=True):
    """How an inherited image was started, which a vendor's build may depend on."""

    pod_security: Json = {}
    containers: dict[str, Json] = {}  # the command and security context of each


class Scaler(Frozen, frozen=True):
    """A predecessor's cluster-proportional-autoscaler."""

    image: str
    parameters: dict[str, Json] = {}


class ServerConfig(Frozen, frozen=True):
    """The settings of a DNS server: the one that was there before, or one of the charm's."""

    provider: str
    domain: str = ""
    images: dict[str, str] = {}  # by the name of the charm's own container
    resources: dict[str, Json] = {}  # likewise
    files: dict[str, str] = {}  # ConfigMap data, by key
    binary: dict[str, str] = {}
    paths: dict[str, str] = {}  # the key of each file that the container sees
    container: Json = {}  # args, env, envFrom, volumeMounts, ports and workingDir
    pod: Json = {}  # volumes, placement and the like
    replicas: int = 0
    left_behind: tuple[FactKey, ...] = ()  # what no provider can take along
    source: str = ""  # the ConfigMap that it was read from, and its digest then
    source_digest: str = ""
    launch: ContainerLaunch | None = None
    labels: dict[str, str] = {}  # of its pods
    annotations: dict[str, str] = {}
    scaler: Scaler | None = None
    hpa: Json = {}  # the spec of its HorizontalPodAutoscaler
    account_annotations: dict[str, str] = {}


class Grant(Frozen, frozen=True):
    """A record that a tenant asked for, and may have."""

    name: str
    kind: str
    data: str
    ttl: int | None = None
    application: str = ""
    request: str = ""  # the digest of what it wrote, which then needs no reading again


class Source(Frozen, frozen=True):
    """What a revision was rendered from."""

    options: Options = {}
    inherited: ServerConfig | None = None
    tenants: tuple[Grant, ...] = ()
    service_addresses: dict[str, str] = {}  # of the stub domains' resolvers, by namespace/name


class Revision(Frozen, frozen=True):
    """One exact way of serving DNS, kept as rendered so that it can be repaired as it was."""

    template: Json  # of the pod
    config: Json  # the ConfigMap
    access: tuple[Json, ...] = ()  # the rules of its ClusterRole
    source: Source = Source()

    def _label(self, name: str) -> str:
        return manifests.labels(self.template)[name]

    @property
    def id(self) -> str:
        return self._label(names.REVISION)

    @property
    def provider(self) -> str:
        return self._label(names.PROVIDER)

    @property
    def topology(self) -> Topology:
        return Topology(self._label(names.TOPOLOGY))

    @property
    def domain(self) -> str:
        return manifests.annotations(self.template)[names.DOMAIN]

    @property
    def version(self) -> str:
        return manifests.annotations(self.template)[names.VERSION]

    @property
    def kind(self) -> str:
        """The kind of the workload that runs it."""
        return "DaemonSet" if self.topology is Topology.DAEMONSET else "Deployment"

    @property
    def selector(self) -> Json:
        """The selector of that workload, which other revisions may share."""
        keys = (names.ROLE, names.PROVIDER, names.TOPOLOGY)
        return {"matchLabels": {key: self._label(key) for key in keys}}

    @property
    def account(self) -> str:
        """The name of its account and role, and as a rule of its workload."""
        return names.workload(self.provider)

    def __str__(self) -> str:
        return f"{self.provider} {self.version} ({self.topology} {self.id})"
