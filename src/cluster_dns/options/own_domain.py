"""Refuse the options that would hide the cluster's own names."""

from cluster_dns.model.answers.rules import WILDCARD, is_wildcard, within
from cluster_dns.model.findings.messages import bad_option
from cluster_dns.model.inputs.settings import Settings


def check(domain: str, settings: Settings) -> None:
    """Raise if an option would hide the cluster's own names.

    Only `corefile` may do that. One name, or a narrower stub domain, is taken as meant.
    """
    rules = settings.rules
    whole = (domain, f"svc.{domain}", f"pod.{domain}")
    zones = {
        "stub-domains": [zone for zone in rules.stubs if zone in whole],
        "blocked-domains": [*rules.blocked],
        "rewrites": list(filter(is_wildcard, rules.rewrites)),
        "records": list(filter(is_wildcard, rules.names - rules.rewrites.keys())),
        "delegated-zones": [zone for each in settings.delegated_zones.values() for zone in each],
    }
    for option, entries in zones.items():
        for entry in entries:
            zone = entry.removeprefix(WILDCARD)
            if within(domain, zone) or within(zone, domain):
                problem = f"{entry} would hide names in the cluster's own domain"
                raise bad_option(option, problem, "take it out")
