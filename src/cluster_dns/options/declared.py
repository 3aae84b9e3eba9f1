"""Every option, declared once. `make format` writes config.yaml and the reference from this."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from cluster_dns.dns.providers import PROVIDERS
from cluster_dns.model.answers import values
from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.facts import POD_PARTS
from cluster_dns.model.answers.rules import ForwardPolicy
from cluster_dns.model.inputs.settings import AUTO, NONE, Mode, NonePolicy, Scaling
from cluster_dns.model.objects.names import Topology
from cluster_dns.model.state.drain_times import MAX_DRAIN_SECONDS, MIN_DRAIN_SECONDS
from cluster_dns.options.parsers import (
    autoscaler,
    block_lists,
    cluster,
    dns,
    files,
    pod_template,
    pods,
    records,
)


class Form(StrEnum):
    """Where in an option's text a credential could be."""

    CHECKED = "checked"  # every word is read and checked, so only in a comment
    FREE_TEXT = "free text"
    DOCUMENT = "document"  # in any value of its YAML


class Option(NamedTuple):
    """One option: its help text, how it is parsed, and what it affects."""

    description: str
    parse: Callable[[str], object]
    field: str = ""  # of `Settings` or `Rules`, whose own default stands if the option is empty
    example: str = ""  # for a message about a wrong value
    kind: str = "string"
    default: str | int | None = ""  # None is unset
    affects_revision: bool = True  # whether it goes into a revision, and so is rolled back with one
    sets: tuple[FactKind, ...] = ()  # the kinds of fact, for a hold's remedy and for `show-config`
    form: Form = Form.CHECKED


def _choice(*known: str) -> Callable[[str], str]:
    return lambda raw: values.choice(raw, *known)


def _member(known: type[StrEnum]) -> Callable[[str], StrEnum]:
    return lambda raw: known(values.choice(raw, *known))


def _seconds(minimum: int) -> Callable[[str], int]:
    return lambda raw: values.number(raw, minimum, 86400)


OPTIONS = {
    "dns-provider": Option(
        'auto, none, coredns or kube-dns. `auto` means "have DNS": the provider that is '
        "serving, else the last one that did, else CoreDNS. What `none` does is up to "
        "none-policy.",
        _choice(AUTO, NONE, *PROVIDERS),
        field="provider",
        default=AUTO,
    ),
    "none-policy": Option(
        "What dns-provider=none does with the charm's running DNS. `handover` keeps serving "
        "until your own pods answer behind the Service, then withdraws. `keep` leaves it "
        "running, unmanaged. `remove` removes it now, which is an outage unless something else "
        "serves.",
        _member(NonePolicy),
        field="none_policy",
        affects_revision=False,
        default=NonePolicy.HANDOVER.value,
    ),
    "management-mode": Option(
        "`reconcile` undoes edits to the charm's objects, saving each in the history. "
        "`ensure-exists` keeps edits, recreates what is missing and carries out option changes. "
        "`paused` writes nothing, and still reports.",
        _member(Mode),
        field="mode",
        affects_revision=False,
        default=Mode.RECONCILE.value,
    ),
    "handover-service": Option(
        "Under dns-provider=none, your own DNS Service as namespace/name. Once it answers, its "
        "address is published. The old address keeps answering for pods that are running.",
        cluster.service,
        field="handover_service",
        affects_revision=False,
        example="dns/my-coredns",
    ),
    "kubeconfig": Option(
        "A Juju secret with the key `kubeconfig`. Unset, credentials come from the kube-control "
        "relation, the pod's service account, or the unit's own kubeconfig, in that order.",
        str,
        kind="secret",
        default=None,
    ),
    "deletion-protection": Option(
        "Whether the API server denies deleting the DNS Service, as an installer does when its "
        "DNS is turned off.",
        values.boolean,
        field="deletion_protection",
        affects_revision=False,
        kind="boolean",
        default=False,
    ),
    "domain": Option(
        "The cluster domain. Empty keeps the one that is served, else cluster.local.",
        cluster.domain,
        field="domain",
        example="cluster.local",
    ),
    "service-ip": Option(
        "The address of a new DNS Service, or one of each family. Empty takes the tenth of the "
        "service range, else any free one. An existing Service never moves.",
        cluster.service_ips,
        field="service_ips",
        affects_revision=False,
        example="10.152.183.10",
    ),
    "image-registry": Option(
        "A registry mirror for every image, e.g. mirror.example:5000/k8s. Empty uses the one that "
        "kube-control names for the images that the charm itself picks.",
        values.registry,
        field="registry",
        example="mirror.example:5000/k8s",
    ),
    "coredns-image": Option(
        "An image with its tag, a version such as 1.12.1, or `pinned` for the charm's own "
        "release. Empty keeps an inherited image, else takes the charm's own.",
        cluster.image,
        example="mirror.example/coredns:v1.14.7",
    ),
    "kube-dns-version": Option(
        "A version such as 1.26.7, or `pinned` for the charm's own release. Empty keeps the "
        "inherited images, else takes the charm's own.",
        cluster.version,
        example="1.26.7 or pinned",
    ),
    "replicas": Option(
        "A number, `auto` (as inherited, with its autoscaler or HPA, else 2), `proportional` "
        "(run the cluster-proportional-autoscaler) or `unmanaged` (someone else scales it).",
        cluster.replicas,
        field="replicas",
        affects_revision=False,
        default=Scaling.AUTO.value,
        example="3, auto, proportional or unmanaged",
    ),
    "autoscaler": Option(
        "Parameters for replicas=proportional, e.g. `{nodesPerReplica: 8, min: 2, max: 20}`, or "
        "a ladder: `nodesToReplicas: [[1, 2], [64, 4]]`. Empty keeps an inherited rule, else "
        "gives one pod per 256 cores or 16 nodes, and two where there are two nodes.",
        autoscaler.parse,
        field="autoscaler",
        affects_revision=False,
        example="min: 2",
    ),
    "topology": Option(
        "`deployment`, or `daemonset` for a pod on each node, which that node's queries prefer "
        "on Kubernetes 1.34 and later.",
        _member(Topology),
        field="topology",
        default=Topology.DEPLOYMENT.value,
    ),
    "node-cache": Option(
        "Whether to run a cache on each node, which that node's queries go to first. It keeps "
        "cluster names for 5 s and others for 30 s, and needs Kubernetes 1.34.",
        values.boolean,
        field="node_cache",
        affects_revision=False,
        kind="boolean",
        default=False,
    ),
    "resources": Option(
        "Requests and limits for the main container, e.g. `requests: {cpu: 50m, memory: 70Mi}`, "
        "or the same under a container's name: coredns, kubedns, dnsmasq, sidecar, cache or "
        "autoscaler.",
        pods.resources,
        field="resources",
        example="requests: {cpu: 50m, memory: 70Mi}",
    ),
    "node-selector": Option(
        "Node labels that DNS pods need, on top of any inherited, e.g. `pool=system`.",
        pods.node_selector,
        field="node_selector",
        example="pool: system",
    ),
    "tolerations": Option(
        "More tolerations, as in a pod spec or as `kubectl taint` writes them, e.g. "
        "`dedicated=dns:NoSchedule`.",
        pods.tolerations,
        field="tolerations",
        example="{key: gpu, effect: NoSchedule}",
    ),
    "pod-template": Option(
        "YAML that is merged over the pod template, as `kubectl patch` does; `null` removes. It "
        "sets whatever has no option of its own.",
        pod_template.parse,
        field="pod_template",
        sets=POD_PARTS,
        form=Form.DOCUMENT,
        example="metadata: {labels: {team: network}}",
    ),
    "upstreams": Option(
        "Resolvers for outside names, each address[:port], tcp://address[:port] or "
        "tls://address[:port]#server-name; or `none`, for a cluster with no way out. Empty keeps "
        "what was inherited, else uses the node's own.",
        dns.upstreams,
        field="upstreams",
        sets=(FactKind.UPSTREAMS,),
        example="8.8.8.8 or 8.8.8.8:53",
    ),
    "upstream-ca": Option(
        "PEM certificates that TLS resolvers are checked against, in place of the image's own.",
        files.certificates,
        field="upstream_ca",
        example="upstream-ca=@ca.pem",
    ),
    "forward-policy": Option(
        "How a resolver is picked from a list: random, round-robin or sequential. Empty keeps "
        "what the base config does. kube-dns has only sequential.",
        _member(ForwardPolicy),
        field="forward_policy",
        sets=(FactKind.FORWARD_POLICY,),
    ),
    "stub-domains": Option(
        "Resolvers by zone, e.g. `corp.example: [10.0.0.2, 10.0.0.3:5353]`. One may be a Service, "
        "as namespace/name[:port], whose address is followed.",
        dns.stub_domains,
        field="stubs",
        sets=(FactKind.ZONE,),
        example="corp.example: [10.0.0.2, 10.0.0.3:5353]",
    ),
    "records": Option(
        "Addresses by name, e.g. `db.example: 10.0.0.7`, the lines of a hosts file, or "
        "zone-file lines. A name may be a wildcard, as in `*.apps.example`.",
        records.parse,
        field="rules",
        sets=(FactKind.RECORD, FactKind.ZONE_RECORD),
        example="db.example: 10.0.0.7",
    ),
    "rewrites": Option(
        "Names that are answered as another, e.g. `db.example: db.prod.svc.cluster.local`, or a "
        "whole suffix, as in `*.old.example: *.new.example`. kube-dns can follow one only to a "
        "name in records.",
        dns.rewrites,
        field="rewrites",
        sets=(FactKind.REWRITE,),
        example="db.example: db.prod.svc.cluster.local",
    ),
    "blocked-domains": Option(
        "Names that give NXDOMAIN, with all under them: a list, or a block list in the format "
        "of a hosts file, Adblock, dnsmasq, Unbound or a response policy zone.",
        block_lists.parse,
        field="blocked",
        sets=(FactKind.BLOCK,),
        example="ads.example, tracker.example",
    ),
    "filter-aaaa": Option(
        "Whether outside names get an empty AAAA answer, for a cluster with no way out over IPv6.",
        values.boolean,
        field="filter_aaaa",
        sets=(FactKind.AAAA_FILTER,),
        kind="boolean",
        default=False,
    ),
    "required-names": Option(
        "Names that must resolve, each `name [TYPE] [answer]`. A change that would break one is "
        "held, and every hook and `verify` ask for them.",
        dns.required_names,
        field="required_names",
        affects_revision=False,
        example="db.example, example.com MX",
    ),
    "delegated-zones": Option(
        "For each application on the dns-record relation, the zones in which it may ask for "
        "records, e.g. `shop: [shop.example]`.",
        dns.delegated_zones,
        field="delegated_zones",
        affects_revision=False,
        example="shop: [shop.example]",
    ),
    "cache-ttl": Option(
        "The longest that an answer is cached, in seconds; 0 turns the cache off. Unset keeps "
        "what the base config does.",
        _seconds(0),
        field="cache_ttl",
        kind="int",
        default=None,
        example="30",
    ),
    "log-queries": Option(
        "Whether to log every query. Unset keeps what the base config does.",
        values.boolean,
        field="log_queries",
        kind="boolean",
        default=None,
    ),
    "corefile": Option(
        "The base Corefile, in place of the inherited or built-in one. The options above are "
        "laid over it, and health, ready and prometheus are added if it lacks them.",
        dns.corefile,
        field="corefile",
        form=Form.FREE_TEXT,
        example=".:53 { forward . 8.8.8.8 }",
    ),
    "corefile-extra": Option(
        "Added to the base Corefile: directives go into its main block, and server blocks "
        "beside it.",
        dns.corefile_extra,
        field="corefile_extra",
        form=Form.FREE_TEXT,
        example="any",
    ),
    "files": Option(
        "Files for the Corefile, as YAML of name and content. `corefile` and `corefile-extra` "
        "refer to each by its name.",
        files.files,
        field="files",
        form=Form.DOCUMENT,
        example="hosts: 10.0.0.7 db.example",
    ),
    "drain-seconds": Option(
        "The least time for which an old pod, the charm's or a predecessor's, answers once it has "
        "left the Service. While it still gets queries, it goes on for up to "
        f"{MAX_DRAIN_SECONDS} s.",
        lambda raw: values.number(raw, MIN_DRAIN_SECONDS, 600),
        field="drain",
        kind="int",
        default=MIN_DRAIN_SECONDS,
        example="30",
    ),
    "sample-seconds": Option(
        "For how long real queries are sampled before a change that could break names which it "
        "does not list. If one of them would stop resolving, the change is held. 0 turns "
        "sampling off, and forgets the names.",
        lambda raw: values.number(raw, 0, 300),
        field="sample_seconds",
        affects_revision=False,
        kind="int",
        default=15,
        example="15",
    ),
    "rollout-timeout": Option(
        "Seconds before a rollout counts as failed, judged at the next hook.",
        _seconds(1),
        field="rollout_timeout",
        affects_revision=False,
        kind="int",
        default=300,
        example="300",
    ),
}
