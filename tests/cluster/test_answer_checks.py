"""No answer changes unless the operator asked for it, from the hook to the client."""

import json
import re
import ssl

import pytest
import trustme

from lab import releases
from lab.cluster import until
from lab.queries import resolve
from lab.upstream import Resolver
from support import corefiles, installers
from support.corefiles import CORP, INSIDE
from support.takeover import take_over
from support.traffic import no_loss


def test_a_stub_domain_over_a_customised_corefile_is_planned_and_not_held(
    deploy, cluster, resolver, release
):
    data = corefiles.files(*INSIDE, "imported-block")
    outside = resolver("192.0.2.2", "example.com", "example.net")
    data["Corefile"] = data["Corefile"].replace("/etc/resolv.conf", outside)
    address = installers.install(
        cluster, installers.plain(data=data, image=releases.image(release))
    )
    before, stub = corefiles.answers(address), resolver("192.0.2.8", CORP)
    app = deploy()
    plan = app.run("plan", options=f"stub-domains={CORP} {stub}")
    change = f"the zone {CORP}: was sent to {outside}, would be sent to {stub}"
    assert (plan["answers"].splitlines()[0], plan["losses"]) == (change, "")
    assert f"Answers that change:\n  {change}\n" in plan[min(plan)]
    assert plan["verdict"].startswith("ready to apply")
    assert app.config({"stub-domains": f"{CORP} {stub}"}).only_serves(1)
    moved = [f"{label}.{CORP}" for label in ("a", "a.lab")]
    assert corefiles.answers(address) == before | dict.fromkeys(moved, "192.0.2.8")


def test_an_answer_that_no_config_shows_holds_a_takeover_until_it_is_confirmed(
    deploy, cluster, release
):
    """Their pods have not loaded the last edit of their ConfigMap."""
    data = {"Corefile": installers.corefile(corefiles.wildcard("apps.example", "192.0.2.20"))}
    address = installers.install(
        cluster, installers.plain(data=data, image=releases.image(release))
    )
    edited = {"Corefile": data["Corefile"].replace("192.0.2.20", "192.0.2.21")}
    cluster.patch("configmaps", "coredns", {"data": edited})
    loss = "*.apps.example: was 192.0.2.20, would be 192.0.2.21"
    with no_loss(cluster):
        app = deploy()
        assert (app.status.level, f"held: {loss};" in app.findings) == (
            "blocked",
            True,
        )
        assert app.run("plan")["losses"] == loss
        assert resolve(address, "a.apps.example") == ["192.0.2.20"]
        assert app.run("reconcile", confirm=True)["status"] == "active"
    assert resolve(address, "b.apps.example") == ["192.0.2.21"]
    assert f"confirmed: {loss}" in app.run("history")["changes"]


def test_a_new_zone_that_does_not_answer_is_rolled_out_and_named(
    deploy, cluster, resolver, release
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("dns.example").configure_cert(context)
    untrusted = f"tls://{resolver('192.0.2.8', 'tls.example', tls=context)}#dns.example"
    app = deploy({"coredns-image": release, "replicas": "1"})
    stubs = {"dead.example": "10.1.0.1:5399", "tls.example": untrusted}
    missing_file = installers.corefile("", "file.example {\nfile /etc/coredns/absent.db\n}")
    level, message = app.config({"stub-domains": json.dumps(stubs), "corefile": missing_file})
    assert level == "active", message
    assert re.search(r"no answer for dead.example \(.+tls.example.+file.example", app.findings)
    late = Resolver("10.1.0.1", 5399, zones=("dead.example",))
    try:
        until(lambda: resolve(cluster.address(), "a.dead.example"), "CoreDNS to try it again")
        assert app.found().has("ForwarderSilent", "tls.example")
    finally:
        late.close()


def test_the_predecessors_labels_annotations_and_priority_are_inherited(deploy, cluster):
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
    cluster.apply(priority | {"metadata": {"name": "dns"}})
    *others, deployment, service = installers.plain(pod={"priorityClassName": "dns"})
    marks = deployment["spec"]["template"]["metadata"]
    marks["labels"] = marks["labels"] | {"team": "network", "cdk-addons": "true"}
    marks["annotations"] = {"example.com/scrape": "true"}
    app = take_over(deploy, cluster, installers.install(cluster, [*others, deployment, service]))
    app.run("restart")
    [pod] = cluster.servers()
    labels, annotations = pod["metadata"]["labels"], pod["metadata"]["annotations"]
    assert (labels["team"], "cdk-addons" in labels) == ("network", False)  # which would prune it
    assert (annotations["example.com/scrape"], pod["spec"]["priorityClassName"]) == ("true", "dns")


@pytest.mark.kubelet
def test_what_is_patched_into_our_deployment_reaches_the_canary_and_a_daemonset(
    deploy, cluster, writes
):
    app = deploy({"replicas": "1"})
    cluster.apply(installers.thing("ConfigMap", "mine", data={"hosts": "192.0.2.7 db.example\n"}))
    container = {"name": "coredns", "volumeMounts": [{"name": "mine", "mountPath": "/mine"}]}
    spec = {
        "imagePullSecrets": [{"name": "mirror"}],
        "volumes": [{"name": "mine", "configMap": {"name": "mine"}}],
        "containers": [container],
    }
    patch = json.dumps({"spec": {"template": {"spec": spec}}})
    cluster.kubectl("patch", "deployment/cluster-dns-coredns", "-p", patch)
    cluster.kubectl("rollout", "status", "deployment/cluster-dns-coredns", "--timeout=120s")
    reads_it = installers.corefile("hosts /mine/hosts {\nfallthrough\n}")
    assert app.config({"corefile": reads_it}).level == "active"

    with no_loss(cluster, "db.example"):  # and the canary is compared on that name
        assert app.config({"topology": "daemonset"}).level == "active"
    assert writes(lambda: app.fire("update-status")) == []
    assert cluster.servers()[0]["spec"]["imagePullSecrets"] == [{"name": "mirror"}]
    held = app.found({"dns-provider": "kube-dns", "corefile": ""})
    assert "the volumeMounts added by hand to the container coredns" in held

    app.config({"dns-provider": "coredns", "corefile": reads_it})
    removal = json.dumps({"spec": {"template": {"spec": {"imagePullSecrets": None}}}})
    cluster.kubectl("patch", "daemonset/cluster-dns-coredns", "-p", removal)
    assert not app.fire("update-status").has("EditUndone")  # it is still the operator's own
