"""Read all the options into `Settings`."""

import functools
import re
from collections.abc import Callable
from enum import StrEnum
from typing import TypeVar

from cluster_dns.dns.corefile import syntax
from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.dns.providers.base import Provider
from cluster_dns.model import images, names, values
from cluster_dns.model.images import PINNED
from cluster_dns.model.messages import InputError, StatusError, bad_option, quote
from cluster_dns.model.names import Key, Topology
from cluster_dns.model.record import Record
from cluster_dns.model.rules import Rules
from cluster_dns.model.settings import AUTO, NONE, Mode, NonePolicy, Options, Scaling, Settings
from cluster_dns.options import autoscaler, dns, pods, text
from cluster_dns.options.text import Node

T = TypeVar("T")
Choice = TypeVar("Choice", bound=StrEnum)


def _read(options: Options, option: str, parse: Callable[[str], T], empty: T, example: str) -> T:
    typed = str(options.get(option, ""))
    try:
        cleaned = text.clean(typed)
        if text.is_blank(cleaned):
            return empty
        return parse(cleaned if "\n" in cleaned.strip() else cleaned.strip())
    except InputError as error:
        place = f"line {error.line}: " if error.line and "\n" in typed.strip() else ""
        raise bad_option(option, f"{place}{error}", error.cure or f"use e.g. {example}") from None


def _choice(options: Options, option: str, *known: str) -> str:
    """The first of `known` is the default."""
    return _read(options, option, lambda typed: values.choice(typed, *known), known[0], "")


def _member(options: Options, option: str, known: type[Choice]) -> Choice:
    return known(_choice(options, option, *known))


def mode(options: Options) -> Mode:
    return _member(options, "management-mode", Mode)


def _service(typed: str) -> Key:
    label = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
    path = values.matching(f"({label}/)?{label}", typed.lower(), "namespace/name")
    namespace, _, name = path.rpartition("/")
    return Key("Service", name, namespace or names.NAMESPACE)


def _service_ips(typed: str) -> tuple[str, ...]:
    found = text.each(Node(1, typed), values.address)
    if len({":" in address for address in found}) < len(found):
        raise InputError("it has two addresses of one family", cure="give one IPv4 and one IPv6")
    return found


def _domain(typed: str) -> str:
    return values.matching("[a-z0-9.-]+", values.name(typed), "a cluster domain")


def _version(typed: str) -> str:
    if typed.lower() == PINNED:
        return PINNED
    pattern = r"[0-9]+\.[0-9]+\.[0-9]+(?:[-_.][A-Za-z0-9_.-]{1,80})?"
    return values.matching(pattern, re.sub("^[vV]", "", typed), "a version")


def _image(typed: str) -> str:
    if re.fullmatch(rf"(?i){PINNED}|v?[0-9][^/:]*", typed):
        return _version(typed)
    reference = values.image(typed)
    if not re.search("[:@]", reference.rpartition("/")[2]):
        raise InputError(f"{quote(typed)} has no tag")
    return reference


def _replicas(typed: str) -> int | Scaling:
    if typed.lower() in tuple(Scaling):
        return Scaling(typed.lower())
    return values.number(typed, 1, 1000)


def _corefile(typed: str) -> str:
    syntax.parse(typed)
    return typed


def _release(options: Options, provider: Provider) -> str:
    version = images.tag(next(iter(provider.images.values())))
    if provider.option_takes_image:
        example = f"mirror.example/{provider.name}:{version}"
        return _read(options, provider.option, _image, "", example)
    return _read(options, provider.option, _version, "", f"{version} or pinned")


def parse(options: Options) -> Settings:
    """Raise `StatusError` for the first option that is wrong."""

    def read(option: str, parse: Callable[[str], T], empty: T, example: str) -> T:
        return _read(options, option, parse, empty, example)

    def seconds(least: int) -> Callable[[str], int | None]:
        return lambda typed: values.number(typed, least, 86400)

    provider = _choice(options, "dns-provider", AUTO, NONE, *PROVIDERS)
    rules = Rules(
        read("upstreams", lambda t: dns.resolvers(Node(1, t)), (), "8.8.8.8 or 8.8.8.8:53"),
        read("stub-domains", dns.stub_domains, {}, "corp.example: [10.0.0.2, 10.0.0.3:5353]"),
        read("records", dns.records, {}, "db.example: 10.0.0.7"),
        read("rewrites", dns.rewrites, {}, "db.example: db.prod.svc.cluster.local"),
        read("cache-ttl", seconds(0), None, "30"),
        bool(options["log-queries"]) if "log-queries" in options else None,
    )
    if both := rules.rewrites.keys() & rules.records.keys():
        raise bad_option("rewrites", f"{min(both)} is in records too", "keep it in one of them")
    replicas = read("replicas", _replicas, None, "3, auto, proportional or unmanaged")
    return Settings(
        provider=provider,
        none_policy=_member(options, "none-policy", NonePolicy),
        mode=mode(options),
        handover_service=read("handover-service", _service, None, "dns/my-coredns"),
        domain=read("domain", _domain, "", "cluster.local"),
        service_ips=read("service-ip", _service_ips, (), "10.152.183.10"),
        registry=read("image-registry", values.registry, "", "mirror.example:5000/k8s"),
        releases={name: _release(options, each) for name, each in PROVIDERS.items()},
        replicas=replicas or Scaling.AUTO,
        autoscaler=read("autoscaler", autoscaler.parse, {}, "min: 2"),
        topology=_member(options, "topology", Topology),
        resources=read("resources", pods.resources, {}, "requests: {cpu: 50m, memory: 70Mi}"),
        node_selector=read("node-selector", pods.node_selector, {}, "pool: system"),
        tolerations=read("tolerations", pods.tolerations, (), "{key: gpu, effect: NoSchedule}"),
        rules=rules,
        corefile=read("corefile", _corefile, "", ".:53 { forward . 8.8.8.8 }"),
        rollout_timeout=read("rollout-timeout", seconds(1), None, "300") or 300,
    )


@functools.lru_cache(8)
def _parse_once(items: tuple[tuple[str, str | int | bool], ...]) -> Settings:
    return parse(dict(items))


def settings_of(options: Options) -> Settings:
    """Like `parse`, but a hook that decides many times reads its options once."""
    return _parse_once(tuple(sorted(options.items())))


def valid_or_last(options: Options, record: Record) -> Settings:
    """Return these options if they are valid, else the last that were."""
    try:
        return settings_of(options)
    except StatusError:
        if record.options is None:
            raise
        return settings_of(record.options)
