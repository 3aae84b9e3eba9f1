"""`test -f` tries someone's own manifests on DNS that we do not manage, and leaves nothing."""

import copy
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from cluster_dns.options.parsers.text import dump
from lab import install, kubeadm
from lab.cluster import until
from lab.install import ROOT
from lab.queries import Load
from support import installers, warm
from support.terminal import Shell, shows, steps_of

KINDS = "configmaps,deployments,services,serviceaccounts,jobs,leases"
GIVEN = sorted(Path(os.environ.get("MANIFESTS", "/none")).glob("*.yaml"))
BRIEFLY = ("--set", "sample-seconds=6", "--format", "json")


def objects(cluster):
    """Return each object's version, but for those that Kubernetes itself keeps writing."""
    found = json.loads(cluster.kubectl("get", KINDS, "-o", "json"))["items"]
    kept = (each for each in found if each["kind"] != "Lease" or "dns" in each["metadata"]["name"])
    return {(e["kind"], e["metadata"]["name"]): (e.get("spec"), e.get("data")) for e in kept}


@pytest.fixture
def tried(cluster, tmp_path):
    def run(given, *flags):
        text = given if isinstance(given, str) else "---\n".join(map(dump, given))
        (tmp_path / "given").write_text(text)
        ran = warm.run("test", "-f", tmp_path / "given", *BRIEFLY, *flags)
        assert ran.code == (2 if ran.values.get("failure") else 0), ran
        return {"failure": "", **ran.values}

    return run


def edited(manifests, old, new):
    text = json.dumps(manifests)
    assert json.dumps(old)[1:-1] in text
    return json.loads(text.replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1]))


def of_kind(manifests, kind):
    return next(each for each in manifests if each["kind"] == kind)


@pytest.mark.parametrize("installer", ["k3s", "rke2", "named_high_ports"])
def test_an_installers_own_manifests_pass_and_a_lost_name_fails(cluster, tried, installer):
    address = installers.install(cluster, manifests := getattr(installers, installer)())
    before = objects(cluster)
    found = tried(manifests)
    assert (found["failure"], found["answers"], found["not-checked"]) == ("", "", ""), found
    until(lambda: not cluster.names("pods", "cluster-dns/probe"), "any relay to drain")
    with Load(address, 50, ("mine.example",), has_fresh_names=False):
        found = tried(edited(manifests, "192.0.2.10 mine.example", "192.0.2.10 mien.example"))
    assert found["losses"].startswith("mine.example, asked "), found
    until(lambda: not cluster.names("pods", "cluster-dns/probe"), "the relay to drain")
    assert objects(cluster) == before


@pytest.mark.skipif(not GIVEN, reason="set MANIFESTS to a folder of DNS manifests to rehearse on")
@pytest.mark.parametrize("path", GIVEN or [None], ids=lambda path: path and path.stem)
def test_a_given_manifest_passes_and_edits_that_break_it_fail(cluster, tried, path):
    text = path.read_text().replace("kubernetes.io/bootstrapping", "was")  # or it outlives the test
    manifests = list(filter(None, yaml.safe_load_all(text)))
    cluster.grow(max(each.get("spec", {}).get("replicas", 2) for each in manifests))
    address = installers.install(cluster, manifests)
    assert tried(text)["failure"] == ""
    assert (
        "never be ready"
        in tried(re.sub(r"\bready(?=\n|\\n| :)", "any", text).replace("/any", "/ready"))["failure"]
    )
    crashing = re.sub(r"\bforward +\.", "forward . tls://[", text)
    assert "forward" in tried(crashing)["failure"]
    with Load(address, 50, ("www.example.com",), has_fresh_names=False):
        found = tried(re.sub(r"\bforward +\.", "forward example.net", text))
    assert "www.example.com, asked " in found["losses"] or "outside names" in found["losses"], found


def test_a_name_that_only_clients_ask_is_found_and_can_be_accepted(cluster, tried, resolver):
    inside, outside = resolver("192.0.2.7", "lab.example"), resolver("192.0.2.8", "example.com")
    corefile = installers.corefile().replace("/etc/resolv.conf", inside)
    address = installers.install(cluster, installers.plain(data={"Corefile": corefile}))
    with Load(address, 50, ("db.lab.example",), has_fresh_names=False):
        found = tried(corefile.replace(inside, outside))
        assert found["failure"].startswith("db.lab.example, asked "), found
        accepted = ("--set", f"accept-losses={found['accept-losses']}")
        assert "by a sample of" in tried(corefile.replace(inside, outside), *accepted)["verdict"]


def test_what_would_not_serve_fails_with_its_cause(cluster, tried):
    installers.install(cluster, manifests := installers.plain())
    before, corefile = objects(cluster), installers.corefile()
    privileged, unplaceable, invalid, lost = (copy.deepcopy(manifests) for _ in range(4))
    of_kind(privileged, "Deployment")["spec"]["template"]["spec"]["hostPID"] = True
    of_kind(unplaceable, "Deployment")["spec"]["template"]["spec"]["nodeSelector"] = {"a": "b"}
    of_kind(invalid, "Deployment")["spec"]["template"]["spec"]["dnsPolicy"] = "Wrong"
    of_kind(lost, "Service")["spec"]["selector"] = {"k8s-app": "coredns"}
    for given, said in (
        (corefile.replace("forward", "proxy"), "given: line 10: CoreDNS 1.14.7 has no `proxy`"),
        (corefile.replace("    ready\n", ""), "the pods would never be ready"),
        (corefile.replace("cache 30", "rewrite name regex ( x"), "plugin/rewrite"),
        (corefile.replace("cluster.local", "cluster.lokal"), "asked for kubernetes.default.svc"),
        (privileged, "the pod would gain hostPID"),
        (unplaceable, "didn't match Pod's node affinity/selector"),
        (invalid, "dnsPolicy"),
        (lost, "Service kube-dns would select no pod of Deployment coredns"),
        (edited(manifests, "endpointslices", "slices"), "could no longer list endpointslices"),
        ([installers.thing("ConfigMap", "coredns", data={"corefile": corefile})], "needs Corefile"),
        ([installers.thing("ConfigMap", "other", data={"Corefile": corefile})], "hold none of"),
    ):
        assert said in tried(given)["failure"]
    assert (objects(cluster), cluster.names("pods", "cluster-dns/probe")) == (before, [])


def test_what_one_pod_cannot_show_is_listed_and_another_port_is_followed(cluster, tried):
    installers.install(cluster, installers.plain())
    moved = [*installers.coredns(port=1053, replicas=3)]
    moved.append(installers.service("kube-dns", {"k8s-app": "kube-dns"}, (1053, 1053)))
    of_kind(moved, "ClusterRole")["rules"][0]["resources"].append("pods")
    found = tried([*moved, *installers.only_dns_pods_may("egress")[:1]])
    assert found["verdict"].startswith("it passes, apart from what was not checked"), found
    assert found["not-checked"].splitlines() == [
        "whether 3 replicas fit, and are enough",
        "ClusterRole theirs-coredns, which changes",
        "NetworkPolicy egress-closed, which is new",
    ]
    assert tried(moved[:-1])["failure"].startswith("the pod does not serve")


def test_nothing_outlives_its_deadline_after_a_kill(cluster, tmp_path):
    installers.install(cluster, installers.plain())
    before = objects(cluster)
    (tmp_path / "Corefile").write_text(installers.corefile().replace("cluster.local", "other"))
    running = warm.start("test", "-f", tmp_path / "Corefile")
    until(lambda: cluster.names("configmaps", "cluster-dns/probe"), "its copy")
    running.kill()
    running.wait()
    [job] = cluster.all("jobs")
    assert job["spec"]["activeDeadlineSeconds"] < 200
    cluster.kubectl(
        "patch", "job", job["metadata"]["name"], "-p", '{"spec": {"activeDeadlineSeconds": 1}}'
    )
    until(
        lambda: objects(cluster) == before and not cluster.names("pods", "cluster-dns/probe"),
        "it to go",
    )


def test_helms_output_is_read_from_standard_input(cluster, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: coredns, version: 1.0.0}")
    chart = "---\n".join(map(dump, installers.helm())).replace(
        "kube-system", "{{ .Release.Namespace }}"
    )
    (tmp_path / "templates/all.yaml").write_text(
        chart.replace("mine.example", "{{ .Values.name }}")
    )
    installers.install(cluster, installers.helm())
    line = f"{install.helm()} template coredns . --set name=NAME | cluster-dns test -f -"
    line += " --set required-names=mine.example"
    shell = Shell(tmp_path)
    for name, expected in (("mine.example", 0), ("other.example", 2)):
        code, output = shell.run(line.replace("NAME", name))
        assert (code, output.splitlines()[-1][:8]) == (expected, "Verdict:"), output
        assert len(output.splitlines()) < 24


@pytest.mark.long
def test_the_manuals_steps_and_its_ci_job_with_the_published_role(cluster, tmp_path):
    kubeadm.install()
    installers.serving(cluster, "kube-dns")
    shell = Shell(tmp_path)
    for line, expected in steps_of("docs/test-your-change.md"):
        code, output = shell.run(line)
        assert shows(output, expected), (line, output)
        assert code == (2 if "do not apply" in str(expected) or "line " in str(expected) else 0)
    cluster.kubectl("apply", "-f", str(ROOT / "deploy/test-rbac.yaml"))
    token = cluster.kubectl("create", "token", "cluster-dns-test").strip()
    kubeconfig = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    (tmp_path / "dns").mkdir()
    (tmp_path / "coredns.yaml").rename(tmp_path / "dns/coredns.yaml")
    shell.env |= {"KUBECONFIG": str(tmp_path / "kubeconfig"), "CONTENT": json.dumps(kubeconfig)}
    jobs = yaml.safe_load((ROOT / "examples/ci/own-coredns.yaml").read_text())["jobs"]
    lines = [step["run"] for job in jobs.values() for step in job["steps"] if "run" in step]
    with Load(cluster.address(), 20, ("example.com",), has_fresh_names=False):
        ran = [shell.run(line) for line in lines if not line.startswith("pipx")]
    assert ([code for code, _ in ran], "by a sample of" in ran[-1][1]) == ([0] * 3, True), ran
    cluster.kubectl("delete", "-f", str(ROOT / "deploy/test-rbac.yaml"))
