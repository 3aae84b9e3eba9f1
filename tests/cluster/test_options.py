"""Each option, proved by real queries or by the pods that run."""

import json
import subprocess
import sys

import pytest

from lab import images, install
from lab.cluster import is_ready, until
from lab.install import ROOT
from lab.queries import resolve
from lab.stall import controllers_stalled
from support.traffic import no_loss

both = pytest.mark.parametrize("provider", ["coredns", "kube-dns"])


@both
def test_ten_thousand_records_and_a_thousand_stub_domains(deploy, cluster, resolver, provider):
    server = resolver("192.0.2.3", "stubs.example")
    records = "".join(
        f"10.{n // 250}.0.{n % 250} host-{n}.records.example\n" for n in range(10_000)
    )
    stubs = json.dumps({f"zone-{n}.stubs.example": [server] for n in range(1_000)})
    app = deploy(
        {"dns-provider": provider, "records": records, "stub-domains": stubs, "replicas": "1"}
    )
    assert app.status.level == "active"
    assert resolve(cluster.address(), "host-9999.records.example") == ["10.39.0.249"]
    assert resolve(cluster.address(), "a.zone-999.stubs.example") == ["192.0.2.3"]


@both
def test_pods_are_restricted_probed_spread_and_can_be_drained(deploy, cluster, provider):
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("namespaces", "kube-system", {"metadata": {"labels": level}})
    try:
        with pytest.raises(RuntimeError, match="violates PodSecurity"):
            cluster.kubectl("run", "lax", "--image=absent:1")
        app = deploy({"dns-provider": provider})
    finally:
        cluster.patch("namespaces", "kube-system", {"metadata": {"labels": dict.fromkeys(level)}})
    assert app.status.level == "active"
    spec = cluster.servers()[0]["spec"]
    assert spec["priorityClassName"] == "system-cluster-critical"
    assert all({"livenessProbe", "readinessProbe"} <= each.keys() for each in spec["containers"])
    assert {
        t["tolerationSeconds"] for t in spec["tolerations"] if "node.kubernetes.io" in t["key"]
    } == {30}
    may = cluster.kubectl(
        "auth", "can-i", "--list", f"--as=system:serviceaccount:kube-system:cluster-dns-{provider}"
    )
    granted = {line.split()[0] for line in may.splitlines() if "[list watch]" in line}
    assert (
        granted
        == {
            "coredns": {"endpointslices.discovery.k8s.io", "namespaces", "services"},
            "kube-dns": {"endpoints", "services"},
        }[provider]
    )

    cluster.kubectl("drain", "node-1", "--timeout=60s")  # the only node
    cluster.kubectl("uncordon", "node-1")
    cluster.grow(4)  # node-1 and node-4 share a zone
    app.config({"replicas": "3", "cache-ttl": 9})
    nodes = sorted(pod["spec"]["nodeName"] for pod in cluster.servers())
    assert nodes in (["node-1", "node-2", "node-3"], ["node-2", "node-3", "node-4"])
    assert cluster.get("poddisruptionbudgets", "cluster-dns")["spec"]["maxUnavailable"] == 1
    with no_loss(cluster):
        cluster.kubectl("drain", "node-2", "--timeout=60s")


def test_resources_and_placement_reach_the_pods_and_can_be_recommended(deploy, cluster):
    cluster.grow(2)
    cluster.kubectl("label", "node", "node-2", "dns=no")
    cluster.kubectl("taint", "node", "node-2", "dedicated=dns:NoSchedule")
    options = {
        "resources": "requests: {cpu: 5m}\ndnsmasq:\n\tlimits: {memory: 15mi}",
        "node-selector": "dns: no",
        "tolerations": "- {key: dedicated, value: dns}",
    }
    app = deploy(options | {"dns-provider": "kube-dns"})
    for pod in cluster.servers():
        sizes = {each["name"]: each["resources"] for each in pod["spec"]["containers"]}
        assert pod["spec"]["nodeName"] == "node-2"
        assert sizes["kubedns"]["requests"]["cpu"] == "5m"
        assert (
            sizes["dnsmasq"]["requests"]["memory"] == sizes["dnsmasq"]["limits"]["memory"] == "15Mi"
        )
    if not images.has_real_kube_dns():  # the stand-in has no metrics
        assert app.run("recommend-resources")["source"] == "cluster-size"

    app.config({"dns-provider": "coredns"})
    advice = app.run("recommend-resources")
    assert advice["source"] == "pod-metrics"
    assert advice["command"] == f"juju config cluster-dns resources='{advice['resources']}'"
    assert app.config({"resources": advice["resources"]}).level == "active"
    advised = json.loads(advice["resources"])["coredns"]
    assert cluster.servers()[0]["spec"]["containers"][0]["resources"] == advised


def size(cluster, provider):
    return cluster.get("deployments", f"cluster-dns-{provider}")["spec"]["replicas"]


def test_others_can_scale_it_and_a_switch_keeps_the_size(deploy, cluster, writes):
    app = deploy({"replicas": "3"})
    assert "3/3" in app.config({"replicas": "unmanaged"}).message  # not reset to 1
    cluster.kubectl("scale", "deployment/cluster-dns-coredns", "--replicas=4")
    assert writes(lambda: app.fire("update-status")) == []
    app.config({"replicas": "proportional", "autoscaler": "min: 4"})

    def scale_as_the_autoscaler(provider):
        account = "--as=system:serviceaccount:kube-system:cluster-dns-autoscaler"
        path = cluster.path("deployments", f"cluster-dns-{provider}") + "/scale"
        scale = json.loads(cluster.kubectl("get", "--raw", path, account))
        del scale["metadata"]["resourceVersion"]  # which any change of status outdates
        return cluster.kubectl("replace", "--raw", path, "-f", "-", account, text=json.dumps(scale))

    scale_as_the_autoscaler("coredns")
    with no_loss(cluster):
        assert "4/4" in app.config({"dns-provider": "kube-dns"}).message
    assert "--target=deployment/cluster-dns-kube-dns" in str(
        cluster.get("deployments", "cluster-dns-autoscaler")["spec"]
    )
    scale_as_the_autoscaler("kube-dns")
    with pytest.raises(RuntimeError, match="Forbidden"):
        scale_as_the_autoscaler("autoscaler")
    with controllers_stalled(3):  # so the autoscaler's pod outlives its Deployment
        assert app.config({"replicas": "auto", "autoscaler": None}).only_serves(2)
    assert "autoscaler" not in cluster.kubectl(
        "get", "deploy,sa,cm,role,rolebinding,clusterrole", "-l", "cluster-dns/owned"
    )


@pytest.mark.skipif(
    not images.given_program(images.AUTOSCALER),
    reason="no registry has the autoscaler: put it in LAB_PROGRAMS",
)
def test_the_real_autoscaler_scales_whichever_provider_serves(deploy, cluster):
    cluster.grow(3)
    app = deploy({"replicas": "proportional", "autoscaler": "nodesPerReplica: 1"})
    until(lambda: size(cluster, "coredns") == 3)
    with no_loss(cluster):
        assert app.config({"dns-provider": "kube-dns"}).only_serves(3)
        cluster.grow(4)
        until(lambda: size(cluster, "kube-dns") == 4)


def test_a_daemonset_serves_its_own_node_first_and_topology_changes_lose_nothing(deploy, cluster):
    cluster.grow(3)
    app = deploy({"log-queries": True})
    with no_loss(cluster):
        assert "3/3" in app.config({"topology": "daemonset"}).message

    def askers(tag):
        for number in range(30):
            assert resolve(cluster.address(), f"{tag}{number}.example.com")
        pods = [pod for pod in cluster.servers() if is_ready(pod)]
        return {
            p["spec"]["nodeName"]
            for p in pods
            if tag in cluster.kubectl("logs", p["metadata"]["name"])
        }

    preferred = {"node-1"}  # where the lab's kube-proxy runs
    assert askers("near") == (preferred if install.MINOR >= 34 else {"node-1", "node-2", "node-3"})
    with no_loss(cluster):
        cluster.kubectl("label", "node", "node-2", "node-3", "dns=yes")
        assert "2/2" in app.config({"node-selector": "dns=yes"}).message
    assert askers("far") == {"node-2", "node-3"}
    with no_loss(cluster):
        assert app.config({"topology": "deployment"}).level == "active"
    assert "trafficDistribution" not in cluster.get("services", "kube-dns")["spec"]
    assert cluster.names("daemonsets") == []


def test_each_management_mode_treats_an_edit_its_own_way(deploy, cluster, writes):
    app, name = deploy(), "cluster-dns-coredns"

    def edit():
        cluster.kubectl("set", "resources", f"deployment/{name}", "--requests=cpu=77m")
        cluster.kubectl("annotate", "--overwrite", f"deployment/{name}", "team=network")

    def cpu():
        live = cluster.get("deployments", name)
        assert live["metadata"]["annotations"]["team"] == "network"  # not ours, so never touched
        return live["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]

    edit()
    assert f"undid an edit to Deployment {name}" in app.fire("update-status").message
    assert cpu() == "50m"
    assert "cpu: 77m" in app.run("history", entry=1)["objects"]
    cluster.patch("services", "kube-dns", {"spec": {"selector": {"k8s-app": "nothing"}}})
    assert app.fire("update-status").has("EditUndone", "Service kube-dns")
    assert resolve(cluster.address())

    app.config({"management-mode": "ensure-exists"})
    edit()
    assert writes(lambda: app.fire("update-status")) == []
    cluster.delete("poddisruptionbudgets", "cluster-dns")
    assert app.config({"records": "db.example 192.0.2.7"}).level == "active"
    assert (cpu(), cluster.names("poddisruptionbudgets")) == ("77m", ["cluster-dns"])
    assert resolve(cluster.address(), "db.example") == ["192.0.2.7"]
    app.config({"resources": "requests: {cpu: 60m}"})
    assert cpu() == "60m"

    edit()
    assert writes(lambda: app.config({"management-mode": "paused", "replicas": "5"})) == []
    assert app.status.leads_with("Paused", "management-mode")
    assert writes(lambda: app.config({"domain": "not a domain"})) == []
    assert (app.status.level, cpu()) == ("blocked", "77m")


@pytest.mark.parametrize("family", ["ipv6", "dual"])
@pytest.mark.long
def test_address_families(cluster, family):
    script = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/support/in_family.py"]
    done = subprocess.run(
        [ROOT / "lab/run", "--family", family, *script], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout


def test_objects_stay_the_charms_when_a_restore_has_wiped_who_owns_their_fields(deploy, cluster):
    app = deploy({"management-mode": "ensure-exists", "replicas": "1"})
    cluster.patch("deployments", "cluster-dns-coredns", {"metadata": {"managedFields": [{}]}})
    assert "managedFields" not in cluster.get("deployments", "cluster-dns-coredns")["metadata"]
    assert app.config({"replicas": "2"}).only_serves(2)
    assert cluster.names("deployments", "cluster-dns/owned") == ["cluster-dns-coredns"]
