"""What the rest of the charm asks of a provider."""

from typing import NamedTuple, Protocol

from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.rules import Rules
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.settings import Settings
from cluster_dns.model.objects.images import Version
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state.revision import ServerConfig

# Pods on nodes that are short of CPU all turn slow together, and must not all leave the Service.
# Upstream's probes give a slow pod up to 35 seconds.
READINESS_TIMEOUT = 36


class ProviderInputs(Frozen, frozen=True):
    settings: Settings
    carried: Rules  # what another provider's config did
    inherited: ServerConfig | None  # only if it came from this provider
    domain: str
    port: int
    version: Version | None
    dual_stack: bool


class Configuration(Frozen, frozen=True):
    """What a provider makes of the settings: its files, and values for its pod template."""

    files: dict[str, str]
    values: Json  # for the provider's pod template
    access: list[Json]  # the rules of its ClusterRole
    grace: int
    lost: list[FactKey] = []
    omitted: list[FactKey] = []  # tuning that changes no answer
    hazards: list[Finding] = []  # served as written, with a note
    memory: int = 0  # bytes that the main container needs for this config, if that is known


class ClusterTraits(NamedTuple):
    """What the meaning of a config depends on."""

    port: int
    api_address: str
    is_dual_stack: bool
    # Both sides are read in the words of the target's release.
    provider: str
    release: Version | None


class ParsedConfig(NamedTuple):
    rules: Rules
    serves_reverse_name: bool
    forwards_outside_names: bool = True


class Provider(Protocol):
    """A DNS server that the charm can run."""

    name: str
    option: str  # that picks its release
    images: dict[str, str]  # by container; the first is the main one
    requests: dict[str, dict[str, str]]
    resolver: str  # the container that takes the queries
    needs_config: bool  # whether it cannot run without the file at `config_path`
    serves_dns_version: bool  # the TXT record of the Kubernetes DNS specification
    serves_dual_stack: bool

    def recognise(self, spec: Json) -> dict[str, Json]:
        """Return a pod's containers by the charm's names for them, if it runs this provider."""

    def config_path(self, resolver: Json) -> str:
        """Return the path of a file that the container's own ConfigMap would hold."""

    def domain(self, containers: dict[str, Json], inherited: ServerConfig, port: int) -> str:
        """Return the cluster domain that such a pod serves on this port."""

    def read(self, inherited: ServerConfig, port: int) -> Rules:
        """Return what another provider could take over from this config, and what it could not."""

    def read_in_full(
        self, config: ServerConfig, traits: ClusterTraits, reverse_name: str
    ) -> ParsedConfig:
        """Read the config with all the files that it refers to.

        `reverse_name` is a Service's, to tell whether Services' PTR records are served.
        """

    def check_imports(self, config: ServerConfig, port: int, rules: Rules) -> None:
        """Raise `StatusError` if a file of the operator's keeps one of these rules from working."""

    def imported_zones(self, config: ServerConfig, port: int) -> dict[str, str]:
        """Return each zone with the operator's file that serves it, if any file serves one."""

    def logs_queries(self, config: ServerConfig, port: int) -> bool:
        """Say whether its pods log every query, in the form that a sample is read from."""

    def configure(self, inputs: ProviderInputs) -> Configuration:
        """Return the files and pod settings that serve these inputs."""


def reads(group: str, *resources: str) -> Json:
    """Return an RBAC rule that allows listing and watching these resources."""
    return {"apiGroups": [group], "resources": list(resources), "verbs": ["list", "watch"]}


def environment_of(config: ServerConfig) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in config.container.get("env", [])}


def visible_files(config: ServerConfig) -> dict[str, str]:
    """Return the files that the pod sees, by path. Host aliases end up in /etc/hosts."""
    aliases = config.pod.get("hostAliases", [])
    hosts = "".join(f"{each['ip']} {' '.join(each.get('hostnames', []))}\n" for each in aliases)
    mounted = {path: config.files[key] for path, key in config.paths.items() if key in config.files}
    return ({"/etc/hosts": hosts} if hosts else {}) | mounted
