"""What the charm may be told, or meet, that must not stop it from keeping DNS up."""

import json

from support.record_requests import entry

GOOD = {"records": "db.example 192.0.2.7", "delegated-zones": "shop: shop.example", "replicas": "1"}
GRANTED = [entry("www")]
NAMES = ("db.example", "www.shop.example")
LONG_WILDCARD = entry("*." + ".".join(["a" * 59] * 4), "shop.example")
MANY_ADDRESSES = "\n".join(f"10.7.{n // 250}.{n % 250} many.example" for n in range(2_001))

# Each with what the status must say.
OPTIONS = [
    ({"upstreams": "8.8.8"}, "upstreams: "),
    ({"dns-provider": "core dns!"}, "dns-provider: "),
    ({"management-mode": "off"}, "management-mode: "),
    ({"records": "db\U0001f600.example: 10.0.0.7"}, "records: "),
    ({"records": MANY_ADDRESSES}, "records: "),  # which the first release accepted
    ({"records": "*.a.example CNAME www.a.example."}, "records: "),
    ({"blocked-domains": "a.example " * 200_000}, "blocked-domains: "),
    ({"corefile": ". {"}, "corefile: "),
    ({"pod-template": "spec: {containers: [{name: coredns, env: [{value: a}]}]}"}, "no name"),
    ({"pod-template": "spec: null"}, "pod-template: "),
    ({"resources": "[" * 5_000}, "resources: "),
    ({"domain": "other.example"}, "held: "),
    ({"replicas": "1", "log-queries": False}, "pods serving"),
]
REQUESTS = [
    json.dumps([*GRANTED, LONG_WILDCARD]),
    json.dumps([*GRANTED, entry("*", kind="CNAME", data="none"), entry("a", data="\U0001f600")]),
    json.dumps([*GRANTED, *(entry(f"n{n}", "b.example", "TXT", "x" * 400) for n in range(1_500))]),
    json.dumps([entry(f"n{n}", kind="TXT", data="x" * 4_000) for n in range(300)]),
    json.dumps([*GRANTED, 7, None, {"uuid": []}, entry("a") | {"domain": {"a": [1e300]}}]),
    "{not JSON",
]
# As the API server names them, each with how a status does.
DISPENSABLE = {
    "poddisruptionbudgets": "PodDisruptionBudget",
    "validatingadmissionpolicies": "ValidatingAdmissionPolicy",
    "nodes": "Node",
    "endpointslices": "EndpointSlice",
    "serviceaccounts": "ServiceAccount",
    "clusterrolebindings": "ClusterRoleBinding",
    "cluster-dns-history": "cluster-dns-history",
    "cluster-dns-record": "cluster-dns-record",  # which is listed, and so only cannot be written
}
