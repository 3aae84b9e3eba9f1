"""Read all that a DNS pod's config says, and all that the pod carries, as facts."""

import functools
from collections.abc import Iterator, Mapping
from ipaddress import ip_address

import msgspec

from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.dns.questions import record_type
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import (
    NO_FORWARDER,
    NODE_RESOLVERS,
    OUTSIDE,
    ExampleQuestion,
    Fact,
    Facts,
)
from cluster_dns.model.answers.rules import WILDCARD, Rules, is_wildcard, within
from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import Json
from cluster_dns.model.state.revision import OWN_CONFIG, ServerConfig


def _of_name(name: str, values: tuple[str, ...], *examples: ExampleQuestion) -> Fact:
    if is_wildcard(name):
        return Fact(values, zones=(name.removeprefix(WILDCARD),), examples=examples)
    return Fact(values, names=(name,), examples=examples)


def of_rules(rules: Rules, domain: str) -> Iterator[tuple[FactKey, Fact]]:
    """Yield the fact for each of the rules."""
    yield OUTSIDE, Fact(tuple(map(str, rules.upstreams)) or (NODE_RESOLVERS,))
    for zone, resolvers in rules.stubs.items():
        yield FactKey(FactKind.ZONE, zone), Fact(tuple(map(str, resolvers)))
    # One provider writes a rewrite to a record as a record, so both are read that way.
    aliases = {n: rules.records[to] for n, to in rules.rewrites.items() if to in rules.records}
    for name, addresses in (rules.records | aliases).items():
        kinds = dict.fromkeys(map(record_type, addresses))
        examples = (ExampleQuestion(name, kind, is_local=True) for kind in kinds)
        yield FactKey(FactKind.RECORD, name), _of_name(name, addresses, *examples)
    for (name, kind), data in rules.other_records.items():
        example = ExampleQuestion(name, kind, is_local=True)
        yield FactKey(FactKind.ZONE_RECORD, name, kind), _of_name(name, data, example)
    for name, target in rules.rewrites.items():
        if name not in aliases:
            example = ExampleQuestion(name, "A", within(target, domain), target)
            yield FactKey(FactKind.REWRITE, name), _of_name(name, (target,), example)
    for zone in sorted(rules.blocked):
        examples = (ExampleQuestion(each, is_local=True) for each in (zone, WILDCARD + zone))
        yield FactKey(FactKind.BLOCK, zone), Fact(("NXDOMAIN",), (zone,), (), tuple(examples))
    if rules.filter_aaaa:
        yield FactKey(FactKind.AAAA_FILTER), Fact()
    if rules.forward_policy:
        yield (
            FactKey(FactKind.FORWARD_POLICY, rules.forward_policy),
            Fact(
                applies_to=tuple(
                    f"{zone or 'outside names'} ({policy})"
                    for zone, policy in rules.policies.items()
                )
            ),
        )
    yield from rules.extras.items()


def _of_pod(config: ServerConfig) -> Iterator[tuple[FactKey, Fact]]:
    for label, value in config.labels.items():
        yield FactKey(FactKind.POD_LABEL, label), Fact((value,))
    for annotation in config.annotations:  # whose values are often checksums and times
        yield FactKey(FactKind.POD_ANNOTATION, annotation), Fact()
    for secret in config.pod.get("imagePullSecrets", []):
        yield FactKey(FactKind.PULL_SECRET, secret.get("name", "")), Fact()
    for volume in config.pod.get("volumes", []):
        if OWN_CONFIG not in str(volume) and "emptyDir" not in volume:
            yield FactKey(FactKind.VOLUME, volume["name"]), Fact()


@functools.lru_cache(8)
def _read(encoded: bytes, traits: ClusterTraits) -> Facts:
    config = msgspec.json.decode(encoded, type=ServerConfig)
    provider, found = PROVIDERS[config.provider], dict(_of_pod(config))
    reverse_name = ip_address(traits.api_address).reverse_pointer
    try:
        reading = provider.read_in_full(config, traits, reverse_name)
    except InputError:
        return found
    for key, fact in of_rules(reading.rules, config.domain):
        facts.add(found, key, fact)
    if not reading.forwards_outside_names:
        found[OUTSIDE] = Fact((NO_FORWARDER,))
    if reading.serves_reverse_name:
        examples = (ExampleQuestion(reverse_name, "PTR", is_local=True),)
        found[FactKey(FactKind.SERVICE_NAMES)] = Fact(names=(reverse_name,), examples=examples)
    if traits.is_dual_stack and provider.serves_dual_stack:
        found[FactKey(FactKind.DUAL_STACK)] = Fact()
    return found


def read(
    config: ServerConfig | None, configmaps: Mapping[str, Json], traits: ClusterTraits
) -> Facts:
    """Return all that a config does.

    `configmaps` holds the live ones, by name. The result is cached, and must not be changed.
    """
    if not config:
        return {}
    return _read(manifests.canonical(inherit.with_live_files(config, configmaps)), traits)
