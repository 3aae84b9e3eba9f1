"""Everything that following a query can find, hop by hop."""

import re
from enum import Enum

from cluster_dns.model.findings.messages import code_of, one_line, shorten
from cluster_dns.model.findings.status import Finding, Hop, Remedy, Severity

_DOWN, _DEGRADED = Severity.DOWN, Severity.DEGRADED
_PROBLEM, _NOTE = Severity.PROBLEM, Severity.NOTE
_LONGEST_EVIDENCE = 400


class Diagnosis(Enum):
    """Each has its hop, its worst severity and its cause. A released name never changes."""

    CLIENT_ON_HOST_NETWORK = (
        Hop.CLIENT,
        _DOWN,
        "{pod} is on the host's network with dnsPolicy ClusterFirst, so it asks the node's "
        "resolvers and not cluster DNS",
    )
    CLIENT_BYPASSES_DNS = Hop.CLIENT, _DOWN, "{pod} does not ask cluster DNS, as it has {setting}"
    CLIENT_SEARCH_PATH = (
        Hop.CLIENT,
        _DEGRADED,
        "{pod} cannot resolve short names, as it has {setting}",
    )
    CLIENT_OTHER_RESOLVERS = (
        Hop.CLIENT,
        _PROBLEM,
        "{pod}'s dnsConfig adds the name server {addresses}, which knows no cluster name",
    )
    CLIENT_EGRESS_DENIED = (
        Hop.CLIENT,
        _DOWN,
        "{policy} lets {pod} send no DNS query over {protocol}",
    )
    NAME_IN_OTHER_NAMESPACE = (
        Hop.CLIENT,
        _DEGRADED,
        "{name} is not in {pod}'s namespace, but in the namespace {namespace}",
    )
    NAME_HAS_NO_ENDPOINTS = (
        Hop.CLIENT,
        _DEGRADED,
        "{name} has no address, as the headless Service {service} has no ready endpoint",
    )

    CLIENT_QUERIES_FAIL = (
        Hop.CLIENT,
        _DOWN,
        "a pod like {pod} loses {rate} of its queries to {address}",
    )
    NODE_RESOLVER = Hop.KUBELET, _NOTE, "pods on {nodes} ask {resolver}{instead}"
    KUBELET_WRONG_ADDRESS = (
        Hop.KUBELET,
        _DOWN,
        "the kubelet on {nodes} points pods at {address}, but the DNS Service is at {right}",
    )
    KUBELET_WRONG_DOMAIN = (
        Hop.KUBELET,
        _DOWN,
        "the kubelet on {nodes} gives pods the domain {domain}, but DNS serves {right}",
    )
    NODE_CACHE_MISSING = (
        Hop.KUBELET,
        _DOWN,
        "the kubelet points pods at {address}, but the node-local cache does not run on {nodes}",
    )

    KUBE_PROXY_DOWN = (
        Hop.NODE,
        _DOWN,
        "kube-proxy is not running on {nodes}, so Services may not work there",
    )
    SERVICE_TRAFFIC_FAILS = (
        Hop.NODE,
        _DOWN,
        "the DNS pods answer, but queries over {protocol} from {nodes} to the Service at "
        "{address} do not",
    )
    SERVICE_TRAFFIC_SLOW = Hop.NODE, _PROBLEM, "queries from {nodes} to the DNS Service are slow"
    SERVICE_TRAFFIC_UNRELIABLE = (
        Hop.NODE,
        _DEGRADED,
        "{rate} of the queries from {nodes} to {address} are lost or slow, though the pods answer",
    )
    POD_UNREACHABLE = (
        Hop.NODE,
        _DOWN,
        "{pod} answers by itself, but no query over {protocol} reaches it on {node} through the "
        "pod network",
    )

    SERVICE_MISSING = Hop.SERVICE, _DOWN, "there is no DNS Service{where}"
    SERVICE_HAS_NO_ADDRESS = Hop.SERVICE, _DOWN, "{service} has no cluster address for pods to ask"
    SERVICE_PORT_MISSING = Hop.SERVICE, _DOWN, "{service} has no {protocol} port 53"
    SERVICE_TARGET_PORT_WRONG = (
        Hop.SERVICE,
        _DOWN,
        "{service} sends {protocol} port 53 to the targetPort {target}, but its pods listen on "
        "{right}",
    )
    SERVICE_SELECTS_NOTHING = (
        Hop.SERVICE,
        _DOWN,
        "the selector {selector} of {service} matches no DNS pod; those of {workload} have "
        "{labels}",
    )
    SERVICE_IN_OTHER_NAMESPACE = (
        Hop.SERVICE,
        _DOWN,
        "{service} cannot select {workload}, which is in the namespace {namespace}",
    )
    SERVICE_SELECTS_OTHER_PODS = (
        Hop.SERVICE,
        _DEGRADED,
        "the selector of {service} also matches {pods}, which is no DNS server",
    )
    SERVICE_LOCAL_ONLY = (
        Hop.SERVICE,
        _DEGRADED,
        "{service} has internalTrafficPolicy Local, but {nodes} has no DNS pod",
    )
    ENDPOINTS_STALE = (
        Hop.SERVICE,
        _DOWN,
        "the endpoints of {service} are not its ready pods, so the endpoint controller is behind",
    )

    INGRESS_DENIED = (
        Hop.POLICIES,
        _DOWN,
        "{policy} lets no query over {protocol} reach the DNS pods{source}",
    )
    API_EGRESS_DENIED = Hop.POLICIES, _DOWN, "{policy} keeps the DNS pods from the API server"
    UPSTREAM_EGRESS_DENIED = Hop.POLICIES, _DEGRADED, "{policy} keeps the DNS pods from {resolvers}"

    WORKLOAD_MISSING = Hop.PODS, _DOWN, "no Deployment or DaemonSet runs DNS pods for {service}"
    NO_REPLICAS = Hop.PODS, _DOWN, "{workload} {state}, so it runs no DNS pod"
    PODS_NOT_CREATED = Hop.PODS, _DOWN, "the pods of {workload} cannot be created: {reason}"
    POD_UNSCHEDULABLE = Hop.PODS, _DOWN, "{pod} cannot be scheduled: {reason}"
    POD_NODE_DOWN = Hop.PODS, _DOWN, "{pod} is on {node}, which is not ready"
    IMAGE_NOT_PULLED = Hop.PODS, _DOWN, "{pod} cannot pull the image {image}"
    POD_CANNOT_START = Hop.PODS, _DOWN, "{pod} cannot start: {reason}"
    POD_OUT_OF_MEMORY = Hop.PODS, _DOWN, "{pod} was killed for want of memory (OOMKilled){limit}"
    FORWARDING_LOOP = (
        Hop.PODS,
        _DOWN,
        "{pod} has a forwarding loop: its upstream sends queries back to it",
    )
    COREFILE_REJECTED = Hop.PODS, _DOWN, "{pod} cannot load its Corefile: {reason}"
    PORT_NOT_OPENED = Hop.PODS, _DOWN, "{pod} cannot open its port: {reason}"
    API_ACCESS_FORBIDDEN = (
        Hop.PODS,
        _DOWN,
        "{pod} may not list {resource}, as {account} lacks the right",
    )
    API_NOT_REACHED = Hop.PODS, _DOWN, "{pod} cannot use the API server: {reason}"
    PROBE_FAILS = Hop.PODS, _DOWN, "{pod} fails its {probe} probe: {reason}"
    POD_CRASHES = Hop.PODS, _DOWN, "{pod} keeps crashing: {reason}"
    POD_NOT_READY = Hop.PODS, _DOWN, "{pod} is not ready: {reason}"
    POD_DOES_NOT_ANSWER = (
        Hop.PODS,
        _DOWN,
        "{pod} is ready, but gives {answer} for the cluster's own name",
    )
    POD_UNRELIABLE = Hop.PODS, _DEGRADED, "{pod}, on {node}, fails or delays {rate} of its queries"
    POD_ANSWERS_STALE = (
        Hop.PODS,
        _DEGRADED,
        "{pod} does not know {name}, though that Service exists",
    )
    QUERIES_FAIL = Hop.PODS, _DEGRADED, "{amount} of clients' queries {fate}"
    QUERIES_FAILED_EARLIER = (
        Hop.PODS,
        _NOTE,
        "{rate} of all queries since the pods started have failed",
    )
    POD_OVERLOADED = Hop.PODS, _DEGRADED, "{pod} refuses queries, as it has reached max_concurrent"
    DEAD_PODS = Hop.PODS, _PROBLEM, "{count} of its pods have died on {node} ({reason})"
    POD_RESTARTED = Hop.PODS, _NOTE, "{pod} has restarted {count} time(s) ({reason})"
    ERROR_IN_LOG = Hop.PODS, _NOTE, "{pod} has logged: {line}"
    SINGLE_NODE = Hop.PODS, _NOTE, "all DNS pods are on {node}"
    NO_READINESS_PROBE = Hop.PODS, _NOTE, "its pods get queries before they can answer"

    CONFIG_NOT_LOADED = (
        Hop.CONFIG,
        _DEGRADED,
        "{pod} still serves an older config than {source} has, as {reason}",
    )
    CLUSTER_NAMES_NOT_SERVED = (
        Hop.CONFIG,
        _DOWN,
        "the config in {source} does not answer the cluster's own names: {reason}",
    )
    NO_FORWARDER = (
        Hop.CONFIG,
        _DEGRADED,
        "nothing answers outside names, as {source} has no `forward` for them",
    )
    OUTSIDE_NAMES_NOT_FORWARDED = (
        Hop.CONFIG,
        _DEGRADED,
        "the config in {source} lets no outside name reach `forward`: {reason}",
    )
    REWRITTEN_OUT_OF_ITS_BLOCK = (
        Hop.CONFIG,
        _DEGRADED,
        "{name} is rewritten to {target}, but its block in {source} has no `kubernetes` to "
        "answer that",
    )
    FORWARDS_TO_ITSELF = (
        Hop.CONFIG,
        _DEGRADED,
        "{source} has a forwarding loop: it sends {zone} to {resolver}, which is cluster DNS "
        "itself",
    )
    SEARCH_PATH_CAPTURED = (
        Hop.CONFIG,
        _DEGRADED,
        "outside names are captured by a wildcard under the search domain {domain}",
    )
    ZONE_NOT_LOADED = Hop.CONFIG, _DEGRADED, "the zone {zone} gives SERVFAIL: {reason}"
    FAULTY_RELEASE = Hop.CONFIG, _PROBLEM, "CoreDNS {version} {reason}"
    NO_LAME_DUCK = Hop.CONFIG, _NOTE, "a pod that is replaced drops its queries"
    SEARCH_PATH_WASTE = (
        Hop.CONFIG,
        _NOTE,
        "{share} of {count} queries only try a search domain",
    )

    FORWARDER_DOWN = (
        Hop.FORWARDERS,
        _DEGRADED,
        "there is no answer for {zone}{where}: {resolvers} {failure}",
    )
    FORWARDER_PARTLY_DOWN = (
        Hop.FORWARDERS,
        _PROBLEM,
        "of the resolvers for {zone}, {resolvers} does not answer",
    )
    FORWARDER_UNRELIABLE = (
        Hop.FORWARDERS,
        _DEGRADED,
        "{resolvers} fails or delays {amount} of the queries for {zone}",
    )
    FORWARDER_FAILS_OVER_TCP = (
        Hop.FORWARDERS,
        _PROBLEM,
        "over TCP, {resolvers} {failure} for {zone}; clients use UDP, which was not checked",
    )
    FORWARDER_FAILS_TYPE = (
        Hop.FORWARDERS,
        _DEGRADED,
        "{kind} questions for {zone} get no answer from {resolvers}, though others do",
    )
    FORWARDER_LACKS_TCP = (
        Hop.FORWARDERS,
        _PROBLEM,
        "large answers for {zone} fail, as {resolvers} takes no TCP",
    )
    FORWARDER_SLOW = (
        Hop.FORWARDERS,
        _PROBLEM,
        "{resolvers} is slow: an answer for {zone} takes {time}",
    )
    FORWARDER_DENIES_ALL = (
        Hop.FORWARDERS,
        _DEGRADED,
        "{resolvers} denies outside names that exist, such as {name}",
    )
    FORWARDERS_DISAGREE = (
        Hop.FORWARDERS,
        _DEGRADED,
        "{name} resolves only some of the time, as not all of {resolvers} know it",
    )
    FORWARDER_INVENTS_NAMES = (
        Hop.FORWARDERS,
        _DEGRADED,
        "{resolvers} answers for names that do not exist, which ends every search too early",
    )
    NAME_FAILS_FOR_SOME = Hop.FORWARDERS, _DEGRADED, "{name} fails for {clients}, as {reason}"
    NAME_FAILS = Hop.FORWARDERS, _DEGRADED, "{name} gives {answer}{reason}"

    @property
    def code(self) -> str:
        return code_of(self)

    def __call__(self, remedy: str | Remedy, evidence: str = "", /, **values: object) -> Finding:
        """Return the finding. Its values and evidence may be any pod's text."""
        hop, severity, template = self.value
        cause = template.format(**{name: one_line(value) for name, value in values.items()})
        remedy = remedy if isinstance(remedy, Remedy) else Remedy(one_line(remedy))
        evidence = shorten(one_line(evidence), _LONGEST_EVIDENCE)
        finding = Finding(severity, cause, remedy, self.code, hop=hop, evidence=evidence)
        if not template.startswith("{pod}") or hop is Hop.CLIENT:
            return finding
        others = (str(value) for name, value in values.items() if name != "pod")
        return finding._replace(pattern=re.sub("[0-9]", "", f"{self.code} {list(others)}"))
