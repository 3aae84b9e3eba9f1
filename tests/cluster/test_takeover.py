import contextlib
import json
import os
import time
from pathlib import Path

import pytest
import yaml

from lab import kubeadm, releases
from lab.cluster import is_ready, until
from lab.queries import answers, resolve
from lab.stall import controllers_stalled
from support import installers
from support.access import with_published_role
from support.findings import Status
from support.scenarios import providers
from support.takeover import take_over, theirs
from support.traffic import no_loss

GIVEN = sorted(Path(os.environ.get("MANIFESTS", "/none")).glob("*.yaml"))


@pytest.mark.parametrize(
    "installer", ["eks", "aks", "rke2", "helm", "k0s", "kubespray", "named_high_ports", "daemonset"]
)
def test_a_takeover_loses_no_query_and_no_name(deploy, cluster, writes, installer):
    manifests = getattr(installers, installer)()
    address = installers.install(cluster, manifests)
    app = take_over(deploy, cluster, address, "mine.example")
    old = next(each for each in manifests if each["kind"] in ("Deployment", "DaemonSet"))
    assert cluster.get(f"{old['kind'].lower()}s", old["metadata"]["name"])  # parked, not deleted
    image = old["spec"]["template"]["spec"]["containers"][0]["image"]
    expected = [image] * old["spec"].get("replicas", 1)
    assert [pod["spec"]["containers"][0]["image"] for pod in cluster.servers()] == expected
    assert writes(lambda: app.fire("update-status")) == []
    if installer == "daemonset":
        with no_loss(cluster, "mine.example"):
            app.config({"dns-provider": "none"})
            assert app.run("hand-back")["phase"] == "off"
        assert len(theirs(cluster)) == 1


@pytest.mark.skipif(not GIVEN, reason="set MANIFESTS to a folder of DNS manifests to rehearse on")
@pytest.mark.parametrize("path", GIVEN or [None], ids=lambda path: path and path.stem)
def test_a_given_manifest_is_taken_over_and_changed(deploy, cluster, writes, path):
    manifests = list(filter(None, yaml.safe_load_all(path.read_text())))
    cluster.grow(max(each.get("spec", {}).get("replicas", 2) for each in manifests))
    for each in manifests:  # or they would outlive the test
        each["metadata"].get("labels", {}).pop("kubernetes.io/bootstrapping", None)
    address = installers.install(cluster, manifests)
    app = take_over(deploy, cluster, address)
    assert writes(lambda: app.fire("update-status")) == []
    with no_loss(cluster, address=address):
        status = app.config({"records": "db.example 192.0.2.7", "coredns-image": "pinned"})
    assert (status.level, releases.DEFAULT in status.message) == ("active", True), status
    assert resolve(address, "db.example") == ["192.0.2.7"]


@pytest.mark.by_release
@pytest.mark.parametrize("release", [releases.DEFAULT, "1.12.1"])
def test_real_kubeadm_is_taken_over_and_upgraded(deploy, cluster, release):
    if release not in releases.offered():
        pytest.skip("`make releases` has the CoreDNS that kubeadm ships")
    kubeadm.install(release)
    app = take_over(deploy, cluster, installers.serving(cluster, "kube-dns"))
    assert cluster.names("deployments", "k8s-app=kube-dns") == ["coredns"]  # or upgrades fail
    advised = f"older than v{releases.DEFAULT}; set coredns-image=pinned"
    assert (advised in app.run("status")["notes"]) == (release != releases.DEFAULT)
    with no_loss(cluster):
        assert app.config({"coredns-image": "pinned", "log-queries": True}).level == "active"
    [container] = cluster.servers()[0]["spec"]["containers"]
    assert container["image"] == releases.image()
    assert container["resources"]["limits"] == {"memory": "170Mi"}


def test_a_takeover_keeps_a_domain_that_only_a_block_on_the_pods_port_names(deploy, cluster):
    cluster_block = "k8s.example:9254 {\n kubernetes\n}\n"
    corefile = cluster_block + ".:9254 {\n health\n ready\n forward . /etc/resolv.conf\n}\n"
    service = installers.service("kube-dns", {"k8s-app": "kube-dns"}, (9254, 9254))
    cluster.apply(*installers.coredns(data={"Corefile": corefile}, port=9254), service)
    name = "kubernetes.default.svc.k8s.example"
    until(lambda: answers(cluster.address(), name), "their DNS")
    app = deploy()
    assert (app.status.level, app.run("status")["domain"]) == ("active", "k8s.example")
    assert (theirs(cluster), answers(cluster.address(), name)) == ([], True)


def test_dns_in_another_namespace_at_the_usual_address_is_left_alone(deploy, cluster, writes):
    unmarked = installers.service("dns-default", {"app": "theirs"}, namespace="default")
    cluster.api.call("POST", cluster.path("services", namespace="default"), unmarked)
    apps = []
    assert writes(lambda: apps.append(deploy())) == []
    assert apps[0].status.level == "blocked"
    assert "Service dns-default: it is in the namespace default" in apps[0].findings
    assert apps[0].config({"service-ip": "10.152.183.11"}).level == "active"


def test_a_kube_dns_whose_empty_configmap_is_filled_later(deploy, cluster, resolver):
    address = installers.install(cluster, installers.gke())
    app = take_over(deploy, cluster, address)
    stubs = json.dumps({"late.example": [resolver("192.0.2.10", "late.example")]})
    cluster.patch("configmaps", "kube-dns", {"data": {"stubDomains": stubs}})
    assert app.fire("update-status").has("PredecessorEdited", "kube-dns")
    with no_loss(cluster):
        assert not Status.of(app.run("inherit")).has("PredecessorEdited")
    assert resolve(address, "a.late.example") == ["192.0.2.10"]


def test_node_locals_second_service_loses_nothing_either(deploy, cluster):
    installers.install(cluster, installers.node_local())
    take_over(deploy, cluster, installers.serving(cluster, "kube-dns-upstream"), "mine.example")


@pytest.mark.long
def test_k3s_node_hosts_stay_live_and_outlast_their_configmap(deploy, cluster):
    address = installers.install(cluster, installers.k3s())
    app = take_over(deploy, cluster, address, "mine.example", "node-1.example")
    hosts = "192.0.2.21 node-1.example\n192.0.2.22 node-2.example\n"
    cluster.patch("configmaps", "coredns", {"data": {"NodeHosts": hosts}})
    assert until(lambda: resolve(address, "node-2.example")) == ["192.0.2.22"]
    assert not app.fire("update-status").has("PredecessorEdited")
    cluster.kubectl("delete", "deploy,cm,sa", "coredns")
    with no_loss(cluster, "mine.example", "node-1.example"):
        assert app.run("restart")["status"] == "active"


def test_a_kube_dns_with_stub_domains_and_an_autoscaler(deploy, cluster, resolver):
    address = installers.install(cluster, installers.gke(resolver("192.0.2.10", "mine.example")))
    app = take_over(deploy, cluster, address, "mine.example")
    assert providers(cluster) == {"kube-dns"}
    assert cluster.get("deployments", "kube-dns-autoscaler")["spec"]["replicas"] == 0
    assert "--cache-size=1234" in json.dumps(cluster.servers())
    with no_loss(cluster, "mine.example"):
        assert app.config({"dns-provider": "coredns"}).level == "active"
    assert resolve(address, "other.mine.example") == ["192.0.2.10"]


def test_a_hand_edited_corefile_keeps_its_zones_files_and_environment(deploy, cluster, resolver):
    zone = "$ORIGIN zone.example.\n@ 60 SOA ns a 1 1 1 1 1\nwww 60 A 192.0.2.30\n"
    blocks = "zone.example {\n\tfile /etc/coredns/zone.db  # ours\n}\n"
    blocks += "(common) {\n errors\n}\ncorp.example:53 {\n import common\n forward . {$CORP}\n}\n"
    env = [{"name": "CORP", "value": resolver("192.0.2.31", "corp.example")}]
    data = {"Corefile": installers.corefile(top=blocks).replace("\n", "\r\n"), "zone.db": zone}
    address = installers.install(cluster, installers.plain(data=data, container={"env": env}))
    names = ("mine.example", "www.zone.example", "a.corp.example")
    app = take_over(deploy, cluster, address, *names)

    status = app.config({"dns-provider": "kube-dns"})
    assert status.level == "blocked"
    assert "`file /etc/coredns/zone.db` in zone.example" in app.findings
    assert "dns-provider=coredns" in status.message
    assert providers(cluster) == {"coredns"}
    with no_loss(cluster, "mine.example"):  # a record is carried over
        assert Status.of(app.run("reconcile", confirm=True)).has("LossConfirmed")
    app.config({"dns-provider": "coredns"})
    assert all(answers(address, name) for name in names)


@pytest.mark.long
def test_charmed_kubernetes_can_turn_its_own_dns_off(deploy, cluster):
    """One node, with the required anti-affinity; then cdk-addons's apply, and its prune."""
    manifests = installers.charmed_kubernetes()
    address = installers.install(cluster, manifests)
    uid = cluster.get("services", "kube-dns")["metadata"]["uid"]
    app = take_over(deploy, cluster, address, "mine.example")
    assert app.status.has("RelateFirst")
    relation = app.relate("dns-provider", "kubernetes-control-plane")
    assert app.status.has("SafeToDisable")
    with no_loss(cluster, "mine.example"):
        cluster.kubectl("apply", "--force", "-f", "-", text="\n".join(map(json.dumps, manifests)))
        assert app.fire("update-status").level == "active"
        kinds = "clusterroles,clusterrolebindings,configmaps,deployments,pods,services,sa"
        with pytest.raises(RuntimeError, match="every pod uses this Service"):
            cluster.kubectl("delete", "--wait=false", kinds, "-l", "cdk-addons=true")
        assert not cluster.get("deployments", "coredns")
        time.sleep(3)  # with no hook to help
        assert Status.of(app.run("restart")).only_serves(1)
    service = cluster.get("services", "kube-dns")["metadata"]
    assert (service["uid"], "cdk-addons" in service["labels"]) == (uid, False)
    assert cluster.names("validatingadmissionpolicies") == []

    # The documented way out: kubelets have this address at every step.
    with no_loss(cluster, "mine.example"):
        app.config({"dns-provider": "none"})
        cluster.apply(*manifests)
        until(lambda: theirs(cluster), "their pod")
        assert (
            app.fire("update-status").message == f"dns-provider=none: your DNS answers at {address}"
        )
        assert relation.bags["cluster-dns/0"]["sdn-ip"] == address
        app.remove()
    assert cluster.address() == address


def test_the_service_stays_narrow_until_the_controllers_see_their_pod_go(deploy, cluster, proxy):
    installers.install(cluster, installers.plain())
    counted, stalls = [], contextlib.ExitStack()

    def meddle(request):
        if request.writes and "deployments/coredns" in request.path:
            stalls.enter_context(controllers_stalled(4))
            cluster.delete("pods", theirs(cluster)[0]["metadata"]["name"])
        if request.writes and "services/kube-dns" in request.path:
            counted.append(cluster.get("deployments", "coredns")["status"].get("replicas", 0))

    proxy.before = meddle
    with stalls, no_loss(cluster, "mine.example"):
        assert deploy(kubeconfig=proxy.kubeconfig).status.level == "active"
    assert counted == [1, 0]  # as it was narrowed, and as it was widened


def test_a_manager_that_resets_the_selector_keeps_its_pods(deploy, cluster, proxy):
    installers.install(cluster, installers.microk8s())

    def reset(request):
        """Widen the selector once its pods have been seen to leave, and before they are parked."""
        if request.method == "DELETE" and "/endpointslices/" in request.path:
            widened = {"spec": {"selector": {"cluster-dns/role": None}}}
            cluster.patch("services", "kube-dns", widened)

    proxy.after = reset
    with no_loss(cluster, "mine.example"):
        app = deploy(kubeconfig=proxy.kubeconfig)
        app.fire("update-status")
    assert app.findings.has("PredecessorRestarted", "the Addon Manager", "Deployment coredns")
    assert len([r for r in proxy.requests if r.writes and "services/kube-dns" in r.path]) == 1
    assert all(map(is_ready, theirs(cluster) + cluster.servers()))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pod": {"hostNetwork": True}}, "host's network"),
        ({"image": "unbound:1", "container": {"args": []}}, "neither CoreDNS nor kube-dns"),
        ({"container": {"args": ["-conf", "/baked/Corefile"]}}, "no ConfigMap holds"),
        ({"data": {"Corefile": ".:53 {\n errors\n"}}, "line 1: a { is never closed"),
    ],
    ids=["host-network", "other-software", "baked-in", "unparsable"],
)
def test_what_cannot_be_taken_over_is_left_alone(deploy, cluster, writes, change, reason):
    cluster.apply(*installers.plain(**change))
    apps = []
    assert writes(lambda: apps.append(deploy())) == []
    assert apps[0].status.level == "blocked"
    assert reason in apps[0].findings


def test_a_predecessors_hpa_is_carried_over_and_given_back(deploy, cluster):
    def replicas(name):
        return cluster.get("deployments", name)["spec"]["replicas"]

    limited = with_published_role(cluster)
    address = installers.install(cluster, installers.canonical_kubernetes())
    theirs = cluster.get("horizontalpodautoscalers", "ck-dns-coredns")["spec"]
    with no_loss(cluster, "mine.example", address=address):
        app = deploy(kubeconfig=limited)
    assert cluster.names("poddisruptionbudgets") == ["ck-dns-coredns"]
    ours = cluster.get("horizontalpodautoscalers", "cluster-dns")["spec"]
    target = theirs["scaleTargetRef"] | {"name": "cluster-dns-coredns"}
    assert (app.status.level, ours) == ("active", theirs | {"scaleTargetRef": target})
    cluster.patch("deployments", "cluster-dns-coredns", {"spec": {"replicas": 1}})
    until(lambda: replicas("cluster-dns-coredns") == 2, "the HPA to act")
    cluster.patch("deployments", "cluster-dns-coredns", {"spec": {"replicas": 3}})
    app.fire("update-status")
    assert (replicas("cluster-dns-coredns"), replicas("coredns")) == (3, 0)

    app.config({"replicas": "1"})
    assert cluster.names("horizontalpodautoscalers") == []
    app.config({"dns-provider": "none", "replicas": "auto"})
    assert app.run("hand-back")["status"] == "active"
    assert cluster.names("horizontalpodautoscalers") == ["ck-dns-coredns"]
    assert cluster.get("horizontalpodautoscalers", "ck-dns-coredns")["spec"] == theirs


def test_pods_still_start_once_an_inherited_priority_class_is_deleted(deploy, cluster):
    limited, name = with_published_role(cluster), f"dns-{time.time_ns()}"
    cluster.kubectl("create", "priorityclass", name, "--value=1000")
    installers.install(cluster, installers.plain(pod={"priorityClassName": name}))
    app = deploy(kubeconfig=limited)
    assert {pod["spec"]["priorityClassName"] for pod in cluster.servers()} == {name}
    cluster.kubectl("delete", "priorityclass", name)
    with no_loss(cluster):
        assert app.fire("update-status").level == "active"
    classes = {pod["spec"]["priorityClassName"] for pod in cluster.servers()}
    assert classes == {"system-cluster-critical"}


def test_a_takeover_on_another_port_serves_extra_blocks_and_kube_dns_too(deploy, cluster, resolver):
    stub = resolver("192.0.2.8", "consul")
    service = installers.service("kube-dns", {"k8s-app": "kube-dns"}, (10053, 10053))
    address = installers.install(cluster, [*installers.coredns(port=10053), service])
    options = {"corefile-extra": f"consul:53 {{\nforward . {stub}\n}}", "replicas": "1"}
    app = deploy(options)
    assert resolve(address, "db.service.consul") == ["192.0.2.8"]
    assert app.config({"dns-provider": "kube-dns"}).level == "active"
    assert resolve(address, "db.service.consul") == ["192.0.2.8"]
