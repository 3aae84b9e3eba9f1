"""Each `juju` command in the manual and in a message is one that Juju would take."""

import re

import pytest
import yaml

from cluster_dns.kube.connection import LIFETIME
from lab.install import ROOT
from lab.juju import Application, cli
from lab.juju.application import UsageError

MENTIONS = (
    "juju config",
    "juju config --file",
    "juju refresh",
    "juju run",
)  # names of commands, not commands


def written_commands():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*.yaml")]
    text = "\n".join(
        [*(page.read_text() for page in pages), *(p.read_text() for p in ROOT.glob("src/**/*.py"))]
    )
    found = re.findall(r"`(juju [^`]+)`", text) + re.findall(r"^(?:[$#] )?(juju .+)", text, re.M)
    named = (re.sub(r"\{[\w.]*app\.name\}", "cluster-dns", each) for each in found)
    named = (
        x.replace("{self.application}", "cluster-dns").replace("{action}", "restart") for x in named
    )
    return sorted({*named} - {*MENTIONS})


def check(line):
    app, arguments = Application(), cli.parse(line)
    if arguments.command == "run":
        app.check_parameters(arguments.action, cli.action_parameters(arguments))
        assert arguments.wait >= 2 * LIFETIME, "it may wait behind a hook, and take as long itself"
    if arguments.command in ("config", "deploy") and "cluster-dns" in line.split()[2]:
        app.check_options(cli.options(app, arguments))
    if arguments.command == "integrate":
        metadata = yaml.safe_load((ROOT / "metadata.yaml").read_text())
        assert arguments.two[0].partition(":")[2] in metadata["provides"] | metadata["requires"]


@pytest.mark.parametrize("line", written_commands())
def test_a_written_command_is_taken(line):
    check(line)


@pytest.mark.parametrize(
    "line",
    [
        "juju trust --scope=cluster",
        "juju trust cluster-dns",
        'juju run cluster-dns/leader plan --wait=5m options="records: {a.example: 10.0.0.7}"',
        "juju run cluster-dns/leader resolve --wait=5m",
        "juju run cluster-dns/leader history --wait=5m limit=0",
        "juju config cluster-dns cache-ttl=long",
    ],
)
def test_what_juju_would_refuse_is_refused(line):
    with pytest.raises(UsageError):
        check(line)


def test_the_overlay_needs_no_machine_of_the_bundles_own_base():
    [ours] = yaml.safe_load((ROOT / "deploy/overlay.yaml").read_text())["applications"].values()
    assert ours["base"] == yaml.safe_load((ROOT / "charmcraft.yaml").read_text())["base"]
    assert "to" not in ours
