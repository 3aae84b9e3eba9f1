import pytest
from hypothesis import strategies as st

from cluster_dns.dns.corefile import syntax
from cluster_dns.dns.providers import inherit
from cluster_dns.model.answers.values import is_address
from cluster_dns.model.findings.messages import StatusError
from cluster_dns.model.findings.status import summarise
from cluster_dns.model.objects.services import STOCK
from cluster_dns.options import settings
from cluster_dns.render.server import RevisionInputs, render
from support import installers


def target(options, provider="coredns", inherited=None, tenants=()):
    return render(
        settings.parse(options),
        RevisionInputs(provider, "cluster.local", STOCK, inherited, tenants),
    )


def corefile(options, inherited=None):
    return target(options, inherited=inherited).revision.config["data"]["Corefile"]


def inherited_from(files):
    """Return what is inherited from a CoreDNS whose ConfigMap holds these files."""
    *_, configmap, workload = installers.coredns(data=files)
    return inherit.read(workload["spec"]["template"], {"coredns": configmap}, 53)


def refusal(option, value):
    with pytest.raises(StatusError) as caught:
        target({option: value})
    finding = caught.value.finding
    level, message = summarise(finding)
    assert (level, message.startswith(f"{option}: ")) == ("blocked", True), message
    assert message.endswith(f"; {finding.remedy.advice}"), "the remedy does not fit into a status"
    return finding.format()


pieces = st.sampled_from(
    [
        *"\n\t {}[]\"'#:,;=/\\$%&*!|>-.@",
        "a.example",
        "10.0.0.1",
        "::1",
        "tls://",
        "{$X}",
        "$(X)",
        "--x",
        "é",
    ]
)
hostile = st.lists(pieces | st.text(max_size=2), max_size=6).map("".join)


def words(revision):
    """Return the kinds of directive and of argument that a revision has."""
    tree = syntax.parse(revision.config["data"].get("Corefile", ""))
    inner = [entry for server in tree for entry in syntax.walk(server.block or [])]
    arguments = [a for c in revision.template["spec"]["containers"] for a in c["args"]]
    assert "{$" not in revision.config["data"].get("Corefile", "")
    assert not [a for a in arguments if "$(" in a or " " in a or "\n" in a]
    lines = revision.config["data"].get("rules.conf", "").splitlines()
    arguments += [line for line in lines if not line.startswith("#")]
    assert all(
        e.words[1].count("{{") <= 2 and len(e.words) == 2 for e in inner if e.name == "answer"
    )
    return {e.name for e in inner if not is_address(e.name)} | {
        a.partition("=")[0] for a in arguments
    }
