"""Find what in a config answers by who asks."""

import re

from cluster_dns.model.answers.fact_key import FactKind
from cluster_dns.model.answers.facts import Facts

_BY_CLIENT = re.compile(
    r"^(?:acl|autopath|firewall|geoip|transfer|view|whoami)\b"
    r"|edns0 subnet|client_ip|\.Remote\b|^--add-subnet"
)
_KINDS = (FactKind.DIRECTIVE, FactKind.ZONE_DIRECTIVE, FactKind.DNSMASQ_ARGUMENT)


def client_dependent_directives(found: Facts) -> set[str]:
    """Return the directives whose answer depends on the client's address."""
    return {
        key.subject.removesuffix(" {...}")
        for key, fact in found.items()
        if key.kind in _KINDS and _BY_CLIENT.search(" ".join((key.subject, *fact.values)))
    }
