"""Find an option's entry that an imported file keeps from being served.

The charm cannot edit such a file, since it is the operator's own and stays live.
"""

from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.model.answers.rules import Rules, is_under
from cluster_dns.model.findings.messages import bad_option


def check(servers: Servers, rules: Rules) -> None:
    """Raise if an imported file keeps one of the rules from being served.

    `servers` holds the rendered Corefile with all that it imports.
    """
    recorded = rules.names - rules.rewrites.keys()
    entries = {
        "stub-domains": [*rules.stubs],
        "records": sorted(recorded),
        "rewrites": [*rules.rewrites],
    }
    entries["blocked-domains"] = [zone for zone in servers.by_zone if is_under(zone, rules.blocked)]
    for option, names in entries.items():
        for name in names:
            for server in servers.answering(name):
                if server.imported_from:
                    problem = f"the imported {server.imported_from} serves {name}"
                    raise bad_option(option, problem, "keep it in one of them")
    if rules.upstreams:
        for server in servers.answering(""):
            whole = (each for each in server.all("forward") if each.arguments[:1] == ["."])
            if imported_from := next((each.imported_from for each in whole), ""):
                problem = f"the imported {imported_from} forwards all names first"
                raise bad_option("upstreams", problem, "take that `forward` out")
    for hosts in (server.all("hosts") for server in servers.blocks):
        imported = [each.imported_from for each in hosts if each.imported_from]
        if recorded and imported and len(hosts) > 1:
            problem = f"the imported {imported[0]} has a `hosts` too"
            raise bad_option("records", problem, "keep all names in one, as CoreDNS takes one")
