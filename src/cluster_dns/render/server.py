"""The server: the pod template and the config that the options ask for."""

import functools
import json
import math
from typing import NamedTuple

import msgspec

from cluster_dns import templates
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.providers.base import (
    READINESS_TIMEOUT,
    Configuration,
    Provider,
    ProviderInputs,
)
from cluster_dns.model.answers.fact_key import FactKey
from cluster_dns.model.answers.rules import Resolver, Rules
from cluster_dns.model.findings.messages import (
    InputError,
    Message,
    StatusError,
    bad_option,
    cannot_take_over,
)
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.inputs.settings import MAIN_CONTAINER, Settings
from cluster_dns.model.objects import images, manifests, names
from cluster_dns.model.objects.images import Version
from cluster_dns.model.objects.names import Json, Role, key_of
from cluster_dns.model.state import drain_times
from cluster_dns.model.state.drain_times import IN_FLIGHT_SECONDS
from cluster_dns.model.state.record import MAX_BYTES
from cluster_dns.model.state.revision import OWN_CONFIG, DnsService, Grant, Revision, ServerConfig
from cluster_dns.options.parsers.pods import amount
from cluster_dns.options.tenants import as_rules
from cluster_dns.render import placement, pod_template

CRITICAL = "system-cluster-critical"
_ALWAYS_ENOUGH, _HEADROOM = 70 * 2**20, 1.5
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
PORT_NAMES = {"UDP": "dns", "TCP": "dns-tcp", "metrics": "metrics"}


class RevisionInputs(Frozen, frozen=True):
    """All that a revision depends on, besides the options."""

    provider: str
    domain: str
    service: DnsService
    inherited: ServerConfig | None = None
    tenants: tuple[Grant, ...] = ()
    service_addresses: dict[str, str] = {}
    address_only: tuple[str, ...] = ()
    cluster_registry: str = ""
    restarted: str = ""
    priority_class: str = CRITICAL


class TooLargeError(StatusError):
    def __init__(self, problem: str, option: str = "options") -> None:
        remedy = "serve some names from a stub domain"
        super().__init__(bad_option(option, problem, remedy).finding)
        self.problem = problem


class Target(NamedTuple):
    """A rendered revision, and what it could not take over from its inputs."""

    revision: Revision
    lost: tuple[FactKey, ...]  # what this provider or release cannot express
    omitted: tuple[FactKey, ...]  # tuning that this release lacks, and that changes no answer
    hazards: tuple[Finding, ...]


def render(settings: Settings, inputs: RevisionInputs) -> Target:
    """Return the revision for these settings. It is cached, as a hook decides many times."""
    return _render(settings, manifests.canonical(inputs))


def _images(
    settings: Settings, inputs: RevisionInputs, provider: Provider, own: ServerConfig
) -> dict[str, str]:
    asked = settings.releases[provider.name]
    return {
        name: images.choose(
            pinned, asked, own.images.get(name, ""), settings.registry, inputs.cluster_registry
        )
        for name, pinned in provider.images.items()
    }


def _configure(
    settings: Settings, inputs: RevisionInputs, version: Version | None
) -> Configuration:
    inherited, port = inputs.inherited or ServerConfig(""), inputs.service.pod_port
    same = inherited.provider == inputs.provider
    other = None if same or settings.corefile else PROVIDERS.get(inherited.provider)
    try:
        provider_inputs = ProviderInputs(
            settings=settings,
            carried=other.read(inherited, port) if other else Rules(),
            inherited=inherited if same else None,
            domain=inputs.domain,
            port=port,
            version=version,
            dual_stack=len(inputs.service.addresses) > 1,
        )
        return PROVIDERS[inputs.provider].configure(provider_inputs)
    except InputError as error:
        if settings.corefile:
            raise bad_option("corefile", str(error), error.remedy, error.line) from None
        remedy = "correct it and run `inherit`, or set the corefile option"
        what = f"the Corefile in ConfigMap {inherited.source}"
        raise cannot_take_over(what, f"line {error.line}: {error}", remedy) from None


def configmap(prefix: str, files: Json, binary: Json) -> Json:
    """Return an immutable ConfigMap that is named after its content."""
    content = {"data": files, **({"binaryData": binary} if binary else {})}
    size = sum(len(text.encode()) for part in content.values() for text in part.values())
    if size > MAX_BYTES:
        problem = f"the config would take {size:,} bytes of {MAX_BYTES:,}"
        raise TooLargeError(problem)
    name = f"{prefix}-{manifests.digest(content)}"
    metadata = {"name": name, "namespace": names.NAMESPACE, "labels": names.LABELS}
    head = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True}
    return head | content


def _resources(settings: Settings, provider: Provider, own: ServerConfig) -> dict[str, Json]:
    found, main = {}, next(iter(provider.images))
    for container, requests in provider.requests.items():
        size = own.resources.get(container) or {"requests": requests}
        for key in (MAIN_CONTAINER, container) if container == main else (container,):
            size = placement.resources(size, settings.resources.get(key, {}))
        found[container] = size
    return found


def _rules(settings: Settings, inputs: RevisionInputs) -> Rules:
    def with_address(resolver: Resolver) -> Resolver:
        if not resolver.service:
            return resolver
        if not (address := inputs.service_addresses.get(resolver.address)):
            problem = f"there is no Service {resolver.address} with an address"
            raise bad_option("stub-domains", problem, "create it, or correct its name")
        return msgspec.structs.replace(resolver, address=address)

    rules = settings.rules.replace(address_only=frozenset(inputs.address_only))
    if settings.resolver_services:
        rules = rules.replace(
            stubs={z: tuple(map(with_address, to)) for z, to in rules.stubs.items()}
        )
    return rules.over(as_rules(inputs.tenants, settings)) if inputs.tenants else rules


def _with_room_for(need: int, size: Json, is_requested: bool) -> tuple[Json, list[Finding]]:
    """Raise a request that the operator has not set, and name a limit that leaves no headroom."""
    request, limit = (size.get(side, {}).get("memory") for side in ("requests", "limits"))
    if need <= _ALWAYS_ENOUGH:
        return size, []
    if not is_requested and amount(request or "0") < need <= amount(limit or "1Ti"):
        size = size | {"requests": size.get("requests", {}) | {"memory": _in_mebibytes(need)}}
    is_too_low = limit and amount(limit) < need * _HEADROOM
    return size, [
        Message.MEMORY_LIMIT_TOO_LOW(limit=limit, need=_in_mebibytes(need * _HEADROOM))
    ] if is_too_low else []


def _in_mebibytes(count: float) -> str:
    return f"{math.ceil(count / 2**20 / 10) * 10}Mi"


def _annotations_that_fit(inherited: ServerConfig, provider: Provider) -> dict[str, str]:
    """Return the inherited annotations that suit this provider's pod.

    The API server refuses an AppArmor annotation that names no container of the pod.
    """
    return {
        key: value
        for key, value in inherited.annotations.items()
        if not key.startswith(_APPARMOR) or key.removeprefix(_APPARMOR) in provider.images
    }


@functools.lru_cache(64)
def _render(settings: Settings, encoded: bytes) -> Target:
    inputs = msgspec.json.decode(encoded, type=RevisionInputs)
    provider, service = PROVIDERS[inputs.provider], inputs.service
    settings = settings.replace(rules=_rules(settings, inputs))
    inherited = inputs.inherited or ServerConfig("")
    own = inherited if inherited.provider == provider.name else ServerConfig("")
    chosen = _images(settings, inputs, provider, own)
    tag = images.tag(next(iter(chosen.values())))
    keeps_image = all(images.starts_like(chosen[name], was) for name, was in own.images.items())
    configuration = _configure(settings, inputs, images.version(tag))
    config = configmap(names.workload(provider.name), configuration.files, own.binary)
    volumes = json.dumps(configuration.values["volumes"]).replace(OWN_CONFIG, key_of(config).name)
    annotations = _annotations_that_fit(inherited, provider) | {
        names.DOMAIN: inputs.domain,
        names.PORT: str(service.pod_port),
        names.VERSION: tag.removeprefix("v") or "unknown",
        **({names.RESTARTED: inputs.restarted} if inputs.restarted else {}),
    }

    resources, main = _resources(settings, provider, own), next(iter(provider.images))
    asked = (
        settings.resources.get(name, {}).get("requests", {}) for name in (MAIN_CONTAINER, main)
    )
    is_requested = any("memory" in each for each in asked)
    resources[main], too_small = _with_room_for(configuration.memory, resources[main], is_requested)

    def pod(revision: str) -> Json:
        identity = {names.OWNED: "true", names.ROLE: Role.SERVER, names.REVISION: revision}
        identity |= {names.PROVIDER: provider.name, names.TOPOLOGY: settings.topology}
        [rendered] = templates.manifests(
            f"{provider.name}/pod.yaml.j2",
            **(configuration.values | {"volumes": json.loads(volumes)}),
            **placement.values(settings, inherited.pod),
            labels={"k8s-app": "kube-dns"} | inherited.labels | service.pod_labels | identity,
            annotations=annotations,
            siblings={names.REVISION: revision, names.ROLE: Role.SERVER},
            account=names.workload(provider.name),
            priority_class=inputs.priority_class,
            images=chosen,
            resources=resources,
            domain=inputs.domain,
            port=service.pod_port,
            port_names=PORT_NAMES | service.port_names,
            grace=configuration.grace,
            in_flight_seconds=IN_FLIGHT_SECONDS,
            drain=drain_times.longest(settings.drain),
            timeout=READINESS_TIMEOUT,
            launch=own.launch if keeps_image else None,
        )
        patch, selector = settings.pod_template, service.pod_labels
        return pod_template.apply(rendered, patch, selector, key_of(config).name)

    revision = Revision(pod(manifests.digest(pod(""))), config, tuple(configuration.access))
    lost = dict.fromkeys((*configuration.lost, *inherited.left_behind))
    return Target(
        revision,
        lost=tuple(lost),
        omitted=tuple(configuration.omitted),
        hazards=(*configuration.hazards, *too_small, *settings.notes),
    )
