"""What each CoreDNS release added, removed and renamed. One unknown word stops it from starting."""

from typing import NamedTuple

from cluster_dns.model.objects.images import Version

NEWEST_KNOWN = (1, 15, 0)
READY_PLUGIN = (1, 5, 0)
ONE_API_ENDPOINT = (1, 5, 0)
TRANSFER_PLUGIN = (1, 8, 0)  # before this, each plugin had a `transfer to` of its own
ENDPOINT_SLICES = (1, 8, 4)  # before this, it watches Endpoints on the clusters of today
REWRITE_PUTS_NAME_BACK = (1, 8, 4)  # with `answer auto`
CACHE_BY_ZONE = SEVERAL_FORWARDS = (1, 9, 4)
CONSOLIDATE_LEVEL = (1, 8, 5)
STALE_ASKS_FIRST = (1, 9, 2)  # with `serve_stale DURATION verify`
HEADER_SELECTORS = (1, 9, 4)
ACL_DROP = (1, 10, 1)
FAIL_FAST = (1, 12, 1)
SHOW_FIRST = (1, 14, 0)
STALE_WAITS_BRIEFLY = FORWARD_TO_HOST_NAMES = (1, 14, 4)
STALE_HAS_TTL = HOSTS_PASS_OTHER_TYPES = (1, 14, 7)
FAILOVER = (1, 13, 0)
ATTEMPTS_CAN_BE_BOUNDED = TLS_NAME_PER_UPSTREAM = (1, 13, 2)
# Before this, `forward` asks again and again for 5 s where `failover` matches every upstream's
# answer, or where a connection is refused.
ATTEMPTS_ARE_BOUNDED = (1, 14, 7)


class Keyword(NamedTuple):
    """The releases that know a plugin or one of its settings."""

    added: Version = (0, 0, 0)
    removed: Version | None = None
    renamed_to: str = ""  # from the release that removed it
    matters: bool = False  # whether going without it changes who is answered, or with what

    def is_known_to(self, release: Version) -> bool:
        return self.added <= release and not (self.removed and self.removed <= release)


# Each is a plugin, with perhaps a setting and its value. What is not here is passed on as written.
WORDS = {
    "acl": Keyword((1, 6, 4), matters=True),
    "any": Keyword((1, 5, 1), matters=True),
    "azure": Keyword((1, 6, 2), matters=True),
    "bind except": Keyword((1, 8, 4), matters=True),
    "bufsize": Keyword((1, 6, 6)),
    "cache disable": Keyword(CACHE_BY_ZONE),
    "cache keepttl": Keyword((1, 10, 1)),
    "cache serve_stale": Keyword((1, 6, 6)),
    "cache serve_stale_policy": Keyword((1, 14, 7)),
    "cache servfail": Keyword((1, 9, 4)),
    "clouddns": Keyword((1, 6, 3), matters=True),
    "dns64": Keyword((1, 7, 0), matters=True),
    "dns64 allow_ipv4": Keyword((1, 8, 7), matters=True),
    "dynupdate": Keyword((1, 15, 0), matters=True),
    "errors stacktrace": Keyword((1, 9, 3)),
    "federation": Keyword(removed=(1, 7, 0), matters=True),
    "file fallthrough": Keyword((1, 12, 2), matters=True),
    "file reload_by_mtime": Keyword((1, 14, 4)),
    "forward doh_method": Keyword((1, 14, 5)),
    "forward failfast_all_unhealthy_upstreams": Keyword(FAIL_FAST),
    "forward failover": Keyword(FAILOVER),
    "forward max_age": Keyword((1, 14, 3)),
    "forward max_concurrent": Keyword((1, 6, 8)),
    "forward max_connect_attempts": Keyword(ATTEMPTS_CAN_BE_BOUNDED),
    "forward max_idle_conns": Keyword((1, 14, 1)),
    "forward next": Keyword((1, 11, 4), matters=True),
    "forward next_on_nodata": Keyword((1, 14, 4), matters=True),
    "forward read_timeout": Keyword((1, 14, 5)),
    "forward resolver": Keyword((1, 14, 4), matters=True),
    "forward source_address": Keyword((1, 14, 6), matters=True),
    "geoip": Keyword((1, 8, 5), matters=True),
    "header": Keyword((1, 8, 5), matters=True),
    "hosts fallthrough_unsupported": Keyword(HOSTS_PASS_OTHER_TYPES, matters=True),
    "k8s_external fallthrough": Keyword((1, 11, 0), matters=True),
    "k8s_external headless": Keyword((1, 9, 4), matters=True),
    "kubernetes apiserver_burst": Keyword((1, 14, 0)),
    "kubernetes apiserver_max_inflight": Keyword((1, 14, 0)),
    "kubernetes apiserver_qps": Keyword((1, 14, 0)),
    "kubernetes multicluster": Keyword((1, 12, 2), matters=True),
    "kubernetes resyncperiod": Keyword(removed=(1, 7, 0)),
    "kubernetes startup_timeout": Keyword((1, 12, 3)),
    "kubernetes upstream": Keyword(removed=(1, 7, 0)),
    "kubernetes zonal": Keyword((1, 14, 7), matters=True),
    "loadbalance prefer": Keyword((1, 12, 4), matters=True),
    "local": Keyword((1, 8, 1), matters=True),
    "loop": Keyword((1, 2, 1)),
    "minimal": Keyword((1, 8, 4)),
    "multisocket": Keyword((1, 12, 0)),
    "nomad": Keyword((1, 13, 0), matters=True),
    "prometheus runtime_metrics": Keyword((1, 14, 3)),
    "proxy": Keyword(removed=(1, 5, 0), renamed_to="forward"),
    "proxy protocol https_google": Keyword(removed=(1, 2, 0), matters=True),
    "proxyproto": Keyword((1, 14, 2), matters=True),
    "ready": Keyword(READY_PLUGIN),
    "ready monitor": Keyword((1, 12, 2)),
    "secondary fallthrough": Keyword((1, 14, 4), matters=True),
    "secondary upstream": Keyword(removed=(1, 8, 0)),
    "shed": Keyword((1, 14, 7)),
    "siit": Keyword((1, 15, 0), matters=True),
    "sign": Keyword((1, 6, 3), matters=True),
    "template ederror": Keyword((1, 10, 1)),
    "timeouts": Keyword((1, 10, 1)),
    "tsig": Keyword((1, 9, 4), matters=True),
    "view": Keyword((1, 10, 0), matters=True),
}

PLUGINS = {name.partition(" ")[0] for name in WORDS} | {
    *(
        "auto",
        "autopath",
        "cancel",
        "chaos",
        "debug",
        "dnssec",
        "dnstap",
        "erratic",
        "etcd",
        "grpc",
    ),
    *(
        "health",
        "import",
        "log",
        "metadata",
        "nsid",
        "pprof",
        "reload",
        "rewrite",
        "root",
        "route53",
    ),
    *("tls", "trace", "transfer", "whoami"),
}


def dotted(release: Version | None) -> str:
    return ".".join(map(str, release or ()))
