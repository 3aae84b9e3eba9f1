"""The server: the pod template and the config that the options ask for."""

import functools
import json
from typing import NamedTuple

import msgspec

from cluster_dns import templates
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.providers.base import (
    LINGER,
    PATIENCE,
    Configuration,
    Provider,
    ProviderInputs,
)
from cluster_dns.model import images, manifests, names
from cluster_dns.model.fact_key import FactKey
from cluster_dns.model.frozen import Frozen
from cluster_dns.model.images import Version
from cluster_dns.model.messages import (
    InputError,
    Message,
    StatusError,
    bad_option,
    cannot_take_over,
)
from cluster_dns.model.names import Json, Role, key_of
from cluster_dns.model.record import (
    MAX_BYTES,
    OWN_CONFIG,
    DnsService,
    Grant,
    Revision,
    ServerConfig,
)
from cluster_dns.model.rules import Rules
from cluster_dns.model.settings import MAIN_CONTAINER, Settings
from cluster_dns.model.status import Finding
from cluster_dns.options.tenants import as_rules
from cluster_dns.render import placement, pod_template

CRITICAL = "system-cluster-critical"
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_PORT_NAMES = {"UDP": "dns", "TCP": "dns-tcp", "metrics": "metrics"}


class RevisionInputs(Frozen, frozen=True):
    """All that a revision depends on, besides the options."""

    provider: str
    domain: str
    service: DnsService
    inherited: ServerConfig | None = None
    tenants: tuple[Grant, ...] = ()
    cluster_registry: str = ""
    restarted: str = ""
    priority_class: str = CRITICAL


class TooLargeError(StatusError):
    def __init__(self, fault: str, option: str = "options") -> None:
        cure = "serve some names from a stub domain"
        super().__init__(Message.BAD_OPTION(option=option, fault=fault, cure=cure))
        self.fault = fault


class Target(NamedTuple):
    revision: Revision
    lost: tuple[FactKey, ...]  # what this provider or release cannot express
    omitted: tuple[FactKey, ...]  # tuning that this release lacks, and that changes no answer
    hazards: tuple[Finding, ...]


def render(settings: Settings, inputs: RevisionInputs) -> Target:
    """A hook decides many times over the same input, so this is done once."""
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
        fault = f"line {error.line}: {error}"
        if settings.corefile:
            raise bad_option("corefile", fault, error.cure) from None
        cure = "correct it and run `inherit`, or set the corefile option"
        what = f"the Corefile in ConfigMap {inherited.source}"
        raise cannot_take_over(what, fault, cure) from None


def _configmap(provider: str, files: Json, binary: Json) -> Json:
    content = {"data": files, **({"binaryData": binary} if binary else {})}
    size = sum(len(text.encode()) for part in content.values() for text in part.values())
    if size > MAX_BYTES:
        fault = f"the config would take {size:,} bytes of {MAX_BYTES:,}"
        raise TooLargeError(fault)
    name = f"{names.workload(provider)}-{manifests.digest(content)}"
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


def _annotations_that_fit(inherited: ServerConfig, provider: Provider) -> dict[str, str]:
    """The API server refuses an AppArmor annotation that names no container of the pod."""
    return {
        key: value
        for key, value in inherited.annotations.items()
        if not key.startswith(_APPARMOR) or key.removeprefix(_APPARMOR) in provider.images
    }


@functools.lru_cache(64)
def _render(settings: Settings, encoded: bytes) -> Target:
    inputs = msgspec.json.decode(encoded, type=RevisionInputs)
    provider, service = PROVIDERS[inputs.provider], inputs.service
    if inputs.tenants:
        settings = settings.but(rules=settings.rules.over(as_rules(inputs.tenants, settings)))
    inherited = inputs.inherited or ServerConfig("")
    own = inherited if inherited.provider == provider.name else ServerConfig("")
    chosen = _images(settings, inputs, provider, own)
    tag = images.tag(next(iter(chosen.values())))
    keeps_image = all(images.starts_like(chosen[name], was) for name, was in own.images.items())
    configuration = _configure(settings, inputs, images.version(tag))
    config = _configmap(provider.name, configuration.files, own.binary)
    volumes = json.dumps(configuration.values["volumes"]).replace(OWN_CONFIG, key_of(config).name)
    annotations = _annotations_that_fit(inherited, provider) | {
        names.DOMAIN: inputs.domain,
        names.PORT: str(service.pod_port),
        names.VERSION: tag.removeprefix("v") or "unknown",
        **({names.RESTARTED: inputs.restarted} if inputs.restarted else {}),
    }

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
            resources=_resources(settings, provider, own),
            domain=inputs.domain,
            port=service.pod_port,
            port_names=_PORT_NAMES | service.port_names,
            grace=configuration.grace,
            linger=LINGER,
            drain=settings.drain,
            patience=PATIENCE,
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
        hazards=tuple(configuration.hazards),
    )
