"""kube-dns: dnsmasq in front of kubedns, with a sidecar that checks both."""

import json
import posixpath
import re

from cluster_dns.dns.corefile import directives, reading
from cluster_dns.dns.corefile.editing import extra
from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.dns.providers import dnsmasq
from cluster_dns.dns.providers.base import (
    ClusterTraits,
    Configuration,
    ParsedConfig,
    ProviderInputs,
    reads,
    visible_files,
)
from cluster_dns.model.answers import values
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import ExampleQuestion, Fact
from cluster_dns.model.answers.rules import NO_UPSTREAM, ForwardPolicy, Resolver, Rules, is_under
from cluster_dns.model.objects import manifests
from cluster_dns.model.objects.names import DEFAULT_DOMAIN, Json
from cluster_dns.model.state import drain_times
from cluster_dns.model.state.revision import OWN_CONFIG, ServerConfig

CONFIG = "/etc/cluster-dns"
_RULES = f"{CONFIG}/rules.conf"
_NOWHERE = "--address=/#/"  # NXDOMAIN for all that nothing narrower answers
_PROGRAMS = {"kubedns": "kube-dns", "dnsmasq": "dnsmasq-nanny", "sidecar": "sidecar"}
_MAX_IN_CONFIGMAP = 3  # more upstreams than this make kube-dns ignore its whole ConfigMap
# Arguments that the template sets itself.
_REPLACED = re.compile(
    r"-k|--keep-in-foreground|--(log-facility|port|pid-file|user|group|local-ttl)(=.*)?"
    r"|--(no-resolv|no-hosts|log-queries|dns-loop-detect|filter-AAAA|strict-order)"
    r"|--server=/[^/]+/127\.0\.0\.1#100[56]3"
)
# Arguments that change how dnsmasq runs, not what it answers.
_TUNING = re.compile(r"--(cache-size|dns-forward-max|no-negcache|neg-ttl|max-(cache-)?ttl)(=.*)?")


class KubeDns:
    def __init__(self) -> None:
        self.name = "kube-dns"
        self.option = "kube-dns-version"
        self.needs_config = False
        self.serves_dns_version = self.serves_dual_stack = False
        self.resolver = "dnsmasq"
        self.images = {
            container: f"registry.k8s.io/dns/k8s-dns-{program}:1.26.7"
            for container, program in _PROGRAMS.items()
        }
        self.requests = {
            "kubedns": {"cpu": "20m", "memory": "50Mi"},
            "dnsmasq": {"cpu": "25m", "memory": "20Mi"},
            "sidecar": {"cpu": "5m", "memory": "20Mi"},
        }

    def recognise(self, spec: Json) -> dict[str, Json]:
        found = {
            name: container
            for name, program in _PROGRAMS.items()
            for container in spec["containers"]
            if f"k8s-dns-{program}" in container["image"]
        }
        return found if {"kubedns", "dnsmasq"} <= found.keys() else {}

    def config_path(self, resolver: Json) -> str:
        folder = manifests.flag(manifests.arguments(resolver), "configDir")
        return f"{(folder or '/etc/k8s/dns/dnsmasq-nanny').rstrip('/')}/stubDomains"

    def domain(self, containers: dict[str, Json], inherited: ServerConfig, port: int) -> str:
        found = manifests.flag(manifests.arguments(containers["kubedns"]), "domain")
        return (found or DEFAULT_DOMAIN).lower().rstrip(".")

    def read(self, inherited: ServerConfig, port: int) -> Rules:
        return self._read(inherited)[0]

    def read_in_full(
        self, config: ServerConfig, traits: ClusterTraits, reverse_name: str
    ) -> ParsedConfig:
        rules = self.read(config, traits.port)
        return ParsedConfig(rules, not is_under(reverse_name, {*rules.stubs, *rules.blocked}))

    def check_imports(self, config: ServerConfig, port: int, rules: Rules) -> None:
        """Do nothing, as its config imports no file."""

    def imported_zones(self, config: ServerConfig, port: int) -> dict[str, str]:
        return {}

    def logs_queries(self, config: ServerConfig, port: int) -> bool:
        return False

    def _read(self, inherited: ServerConfig) -> tuple[Rules, list[str]]:
        """Return the rules, and the arguments to dnsmasq that they do not cover."""
        files = visible_files(inherited)
        folder = self.config_path(inherited.container).removesuffix("stubDomains")
        forwards: dict[str, tuple[Resolver, ...]] = {}
        records: dict[str, tuple[str, ...]] = {}
        rest, written = [], Rules()

        def forward(zone: str, server: str) -> None:
            zone, resolver = zone and values.name(zone), values.resolver(server)
            forwards[zone] = (*forwards.get(zone, ()), resolver)

        arguments = inherited.container.get("args", [])
        arguments = arguments[arguments.index("--") + 1 :] if "--" in arguments else []
        try:
            listed = json.loads(files.get(f"{folder}stubDomains") or "{}")
            listed[""] = json.loads(files.get(f"{folder}upstreamNameservers") or "[]")
            servers = [f"/{z}/{s}" if z else s for z, each in listed.items() for s in each]
        except (ValueError, TypeError, RecursionError):
            servers = []  # kube-dns serves none of a ConfigMap that it cannot read
        for argument in [*(f"--server={server}" for server in servers), *arguments]:
            option, _, value = argument.partition("=")
            try:
                if _REPLACED.fullmatch(argument):
                    continue
                if argument == _NOWHERE:
                    forwards[""] = (NO_UPSTREAM,)
                elif option == "--server" and (match := re.fullmatch(r"(?:/([^/]+)/)?(.+)", value)):
                    forward(match[1] or "", match[2])
                elif option == "--addn-hosts" and value in files:
                    records |= reading.read_hosts(files[value])
                elif argument == f"--conf-file={_RULES}":
                    written = dnsmasq.read(files.get(_RULES, ""))
                else:
                    rest.append(argument)
            except ValueError:
                rest.append(argument)
        answering = (each for each in rest if not _TUNING.fullmatch(each))
        return Rules(
            upstreams=forwards.pop("", ()),
            stubs=forwards,
            records=records,
            filter_aaaa="--filter-AAAA" in arguments,
            forward_policy=ForwardPolicy.SEQUENTIAL if "--strict-order" in arguments else None,
            log_queries="--log-queries" in arguments or None,
            extras={FactKey(FactKind.DNSMASQ_ARGUMENT, each): _fact_of(each) for each in answering},
        ).over(written), rest

    def configure(self, inputs: ProviderInputs) -> Configuration:
        own, arguments = self._read(inputs.inherited) if inputs.inherited else (Rules(), [])
        settings, carried = inputs.settings, inputs.carried
        if settings.corefile:
            carried = reading.read(Servers(settings.corefile, inputs.port), settings.files)
        if settings.corefile_extra:
            servers = extra.add(
                Servers("", inputs.port), settings.corefile_extra, settings.files, inputs.domain
            )
            carried = reading.read(servers, settings.files).over(carried)
        rules = settings.rules.over(carried.over(own))
        lost = [loss for loss in carried.extras if loss in rules.extras]
        arguments = [each for each in arguments if not rules.forwards(_fact_of(each).only_forwards)]
        if rules.forward_policy not in (None, ForwardPolicy.SEQUENTIAL):
            lost.append(FactKey(FactKind.FORWARD_POLICY, str(rules.forward_policy)))
        if inputs.dual_stack:
            lost.append(FactKey(FactKind.DUAL_STACK))

        listed, forwards, unforwarded = _forwarding(rules)
        written = dnsmasq.write(rules)
        lost += [*unforwarded, *written.lost]
        arguments = _with_tuning([*arguments, *forwards], rules)

        base = inputs.inherited or ServerConfig(self.name)
        files = {k: v for k, v in base.files.items() if k != "upstreamNameservers"}
        if upstreams := listed.pop("", None):
            files["upstreamNameservers"] = json.dumps(upstreams)
        files["stubDomains"] = json.dumps(listed)
        files["records"] = written.hosts
        if written.config:
            files[posixpath.basename(_RULES)] = written.config
            arguments.append(f"--conf-file={_RULES}")
        mounts = [m for m in base.container.get("volumeMounts", []) if m["mountPath"] != CONFIG]
        volumes = [v for v in base.pod.get("volumes", []) if v["name"] != "cluster-dns"]
        return Configuration(
            files=files,
            values={
                "arguments": list(dict.fromkeys(arguments)),
                "container": base.container | {"volumeMounts": mounts},
                "volumes": [{"name": "cluster-dns", "configMap": {"name": OWN_CONFIG}}, *volumes],
                "config": CONFIG,
                "kubedns_port": 10063 if inputs.port == 10053 else 10053,  # inside the pod
            },
            access=[reads("", "endpoints", "services")],
            # kubedns ignores SIGTERM, so it takes all of this.
            grace=drain_times.longest(inputs.settings.drain) + 1,
            lost=lost,
        )


def _fact_of(argument: str) -> Fact:
    """Return what a dnsmasq argument may do. Its zones stand between slashes."""
    option, _, value = argument.partition("=")
    words = value.lower().split("/")[1:-1] if value.startswith("/") else []
    zones = [word.strip(".") for word in words if directives.is_name(word.strip("."))]
    is_forwarder = option == "--server" and len(zones) == len(words) <= 1
    return Fact(
        zones=tuple(zones) or ("",),
        examples=tuple(ExampleQuestion(f"*.{zone}") for zone in zones),
        only_forwards="".join(zones) if is_forwarder else None,
    )


def _forwarding(rules: Rules) -> tuple[dict[str, list[str]], list[str], list[FactKey]]:
    """Return what the ConfigMap is sure to accept, arguments for the rest, and the losses."""
    listed: dict[str, list[str]] = {}
    arguments, lost = [], []
    for zone, resolvers in {"": rules.upstreams, **rules.stubs}.items():
        for resolver in resolvers:
            full = not zone and len(listed.get("", [])) == _MAX_IN_CONFIGMAP
            if resolver == NO_UPSTREAM:
                arguments += ["--no-resolv", _NOWHERE]
            elif resolver.tls_name or resolver.is_tcp:
                kind = FactKind.TCP_RESOLVER if resolver.is_tcp else FactKind.TLS_RESOLVER
                lost.append(FactKey(kind, str(resolver)))
            elif full or "_" in zone or (":" in resolver.address and resolver.port != 53):
                server = f"{zone and f'/{zone}/'}{resolver.address}#{resolver.port}"
                arguments += [f"--server={server}", *([] if zone else ["--no-resolv"])]
            else:
                listed.setdefault(zone, []).append(str(resolver))
    return listed, arguments, lost


def _with_tuning(arguments: list[str], rules: Rules) -> list[str]:
    switches = {
        "--log-queries": rules.log_queries,
        "--filter-AAAA": rules.filter_aaaa,
        "--strict-order": rules.forward_policy is ForwardPolicy.SEQUENTIAL,
    }
    arguments = [*arguments, *(switch for switch, is_on in switches.items() if is_on)]
    if rules.cache_ttl is not None:
        arguments = [a for a in arguments if not re.match("--max-(cache-)?ttl=", a)]
        arguments += [f"--max-ttl={rules.cache_ttl}", f"--max-cache-ttl={rules.cache_ttl}"]
    if rules.cache_ttl == 0:
        arguments = [a for a in arguments if not re.match("--cache-size=|--max-.*ttl=", a)]
        arguments.append("--cache-size=0")
    for default in ("--cache-size=10000", "--dns-forward-max=1000"):
        if not any(a.startswith(default.partition("=")[0]) for a in arguments):
            arguments.append(default)
    return arguments
