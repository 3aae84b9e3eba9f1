"""The tutorials, the examples and the next steps that the command shows all work as written."""

import contextlib
import re

import pytest

from lab import install, kubeadm, upstream
from lab.install import ROOT
from lab.juju import cli
from lab.queries import resolve
from support import installers, warm
from support.terminal import Shell, shows, steps_of, suggested

SHOWN_BY_MAKE_TEST = ("pip install .", "charmcraft pack")


@pytest.fixture
def shell(cluster, tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def with_kubeadm(cluster):
    kubeadm.install()
    installers.serving(cluster, "kube-dns")


@pytest.mark.long
def test_the_commands_tutorial(shell, with_kubeadm):
    for line, expected in steps_of("docs/tutorial-command.md"):
        if line not in SHOWN_BY_MAKE_TEST:
            code, output = shell.run(line)
            assert shows(output, expected), (line, output)
            assert code == (2 if "held:" in str(expected) else 0), (line, output)


@pytest.mark.long
def test_the_charms_tutorial(shell, deploy, with_kubeadm):
    app = content = secret = None
    for line, expected in steps_of("docs/tutorial.md"):
        typed = cli.parse(line) if line.startswith("juju ") else None
        match typed and typed.command:
            case None:
                output = "" if line in SHOWN_BY_MAKE_TEST else shell.run(line)[1]
            case "add-secret":
                content, output = (shell.folder / typed.pairs[0][1]).read_text(), "secret:1"
            case "deploy":
                app, output = deploy(dict(typed.pairs), kubeconfig=""), ""
                secret = app.add_secret({"kubeconfig": content}, is_granted=False)
            case "grant-secret":
                output = app.grant_secret(secret) or ""
            case "status":
                output = f"cluster-dns/0 {app.status.level} {app.status.message}"
            case _:
                output = cli.printed(cli.execute(app, line.replace("secret:ID", secret)))
        assert shows(output, expected), (line, output)


@pytest.mark.long
def test_the_next_step_that_a_command_shows_works_when_it_is_pasted(shell, cluster):
    installers.install(cluster, installers.k3s())
    assert shell.run("cluster-dns export > dns.yaml")[0] == 0
    code, output = shell.run("cluster-dns --context lab plan --config dns.yaml")
    assert (code, "later changes to /etc/coredns/NodeHosts" in output) == (2, True), output

    code, shown = shell.on_a_terminal("cluster-dns apply", typed="n\n")
    assert (code, "(context lab)?" in str(shown)) == (2, True), shown
    assert not cluster.get("configmaps", "cluster-dns-record").get("data")
    for columns in (80, 120):
        code, shown = shell.on_a_terminal("cluster-dns plan --exit-code --set replicas=1", columns)
        assert (code, len(shown) <= 45, max(map(len, shown)) <= columns) == (3, True, True), shown
    verdict = "\n".join(shown).partition("Verdict:")[2]
    for line in reversed(re.findall("`(.+?)`", verdict)):  # the canary, and then the change
        assert shell.run(line)[0] == 0
    assert shell.run("cluster-dns plan --exit-code")[0] == 0

    cluster.kubectl("delete", "service", "kube-dns")
    code, output = shell.run("cluster-dns --context lab status")
    assert (code, "0/0" in output) == (2, False), output
    assert shell.run(line := suggested(output))[0] == 0
    assert "--context lab" in line

    records = "--set records=db.example=192.0.2.7 --set required-names=db.example"
    assert shell.run(f"cluster-dns apply {records}")[0] == 0
    assert shell.run("cluster-dns rollback")[0] == 2  # as the required name is gone
    code, output = shell.run("cluster-dns apply --reset required-names")
    assert (code, output.count("rolled back")) == (2, 1), output
    assert shell.run(suggested(output))[0] == 0

    code, output = shell.run("cluster-dns apply --set domain=new.example")
    assert (code, output.count("held:")) == (2, 1), output
    assert shell.run(suggested(output))[0] == 0
    assert resolve(cluster.address(), "kubernetes.default.svc.new.example") == ["10.152.183.1"]


EXAMPLES = {
    "records": {
        "a.apps.example": ["10.0.0.8"],
        "api.example": ["10.152.183.1"],
        "ads.example.com": [],
    },
    "company-zones": {"db.corp.example": [upstream.ANSWER]},
    "air-gapped": {"mirror.example": ["10.0.0.5"], "example.com": []},
    "busy-cluster": {"example.com": [upstream.ANSWER]},
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda each: each.stem)
def test_each_example_is_served(cluster, path):
    if "node-cache" in path.read_text() and install.MINOR < 34:
        pytest.skip("no node can be preferred")
    with contextlib.closing(upstream.Resolver("10.1.0.54", 53, zones=("corp.example",))):
        ran = warm.run("apply", "--config", path)
        assert ran.code == 0, ran
        expected = EXAMPLES[path.stem]
        assert {name: resolve(cluster.address(), name) for name in expected} == expected
