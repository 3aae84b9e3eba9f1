"""What each CoreDNS release understands. One unknown word stops it from starting."""

from typing import NamedTuple

from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.dns.corefile.syntax import Entry
from cluster_dns.model.images import Version
from cluster_dns.model.loss import Loss, LossKind

CACHE_BY_ZONE = (1, 9, 4)
FAILOVER = (1, 13, 0)
ATTEMPTS_CAN_BE_BOUNDED = (1, 13, 2)
# Before this, `forward` asks again and again for 5 s where `failover` matches every upstream's
# answer, or where a connection is refused.
ATTEMPTS_ARE_BOUNDED = (1, 14, 7)
TLS_NAME_PER_UPSTREAM = (1, 13, 2)
ENDPOINT_SLICES = (1, 8, 1)


class _Feature(NamedTuple):
    since: Version
    changes_answers: bool = False


_FEATURES = {
    ("", "header"): _Feature((1, 8, 5), True),
    ("", "tsig"): _Feature((1, 9, 4), True),
    ("", "view"): _Feature((1, 10, 0), True),
    ("", "timeouts"): _Feature((1, 10, 1)),
    ("", "multisocket"): _Feature((1, 12, 0)),
    ("cache", "disable"): _Feature(CACHE_BY_ZONE),
    ("cache", "servfail"): _Feature((1, 9, 4)),
    ("cache", "keepttl"): _Feature((1, 10, 1)),
    ("forward", "next"): _Feature((1, 11, 4), True),
    ("forward", "failfast_all_unhealthy_upstreams"): _Feature((1, 12, 1)),
    ("forward", "failover"): _Feature(FAILOVER),
    ("forward", "max_connect_attempts"): _Feature(ATTEMPTS_CAN_BE_BOUNDED),
}


def failover_floods(servers: Servers, version: Version) -> bool:
    """Say whether one name that fails upstream would be asked there thousands of times."""
    has_failover = any(forward.all("failover") for forward in servers.directives("forward"))
    return has_failover and FAILOVER <= version < ATTEMPTS_ARE_BOUNDED


def fit(servers: Servers, version: Version) -> list[tuple[Loss, bool]]:
    """Take out what this release lacks. Return each such thing, and whether answers change."""
    dropped: dict[Loss, bool] = {}

    def trim(owner: Entry, context: str) -> None:
        for entry in owner.children:
            feature = _FEATURES.get((context, entry.name))
            if feature and version < feature.since:
                owner.drop(entry.name)
                what = f"{context} {entry.name}".strip()
                since = ".".join(map(str, feature.since))
                dropped[Loss(LossKind.NEWER_DIRECTIVE, what, since)] = feature.changes_answers
            elif not context and entry.name in ("cache", "forward"):
                trim(entry, entry.name)

    for server in servers.blocks:
        trim(server, "")
    return list(dropped.items())
