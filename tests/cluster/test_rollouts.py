import json

import pytest
import yaml

from lab import releases
from lab.cluster import is_ready, until
from lab.juju import HookError
from lab.queries import resolve
from support import installers
from support.scenarios import providers
from support.traffic import no_loss


@pytest.mark.quick(promise=1)
def test_a_new_image_corefile_and_size_lose_nothing(deploy, cluster):
    app, image = deploy(), releases.image(releases.PACKAGED)
    with no_loss(cluster):
        status = app.config({"coredns-image": image, "replicas": "4"})
        assert status.only_serves(4)
        assert app.config({"corefile": installers.corefile()}).level == "active"
        assert app.config({"replicas": "1"}).only_serves(1)
        until(lambda: len(cluster.servers()) == 1, "the spare pods to go")
    assert cluster.servers()[0]["spec"]["containers"][0]["image"] == image
    assert resolve(cluster.address(), "mine.example") == ["192.0.2.10"]


@pytest.mark.parametrize("moment", ["PATCH", "DELETE"])
def test_a_target_that_changes_halfway_loses_nothing(deploy, cluster, proxy, moment):
    app = deploy(kubeconfig=proxy.kubeconfig, juju_exec=False)  # or it would finish the change
    proxy.after = lambda r: r.method == moment and "/deployments/" in r.path and app.process.kill()
    with no_loss(cluster):
        with pytest.raises(HookError):
            app.config({"dns-provider": "kube-dns"})
        proxy.after = lambda _: None
        assert app.config({"dns-provider": "coredns", "cache-ttl": 7}).level == "active"
    assert providers(cluster) == {"coredns"}


BAD = {
    "ErrImagePull": {"coredns-image": "absent.example/coredns:v1.8.5"},
    "Unknown directive 'nonsense'": {"corefile": installers.corefile("nonsense")},
    "Loop (": {"upstreams": "127.0.0.1"},
    "forwarding loop": {"upstreams": "10.152.183.10"},
    "Unschedulable": {"node-selector": "pool=absent"},
    "asked for kubernetes.default.svc.cluster.local, it gave 192.0.2.66": {
        "records": "kubernetes.default.svc.cluster.local 192.0.2.66"
    },
    "cannot resolve outside names": {"upstreams": "10.1.0.1:9"},
}


def test_a_bad_rollout_hurts_nobody(deploy, cluster):
    app = deploy()
    good = dict(app.state.config)
    with no_loss(cluster):
        for reason, options in BAD.items():
            status = app.config(good | options)
            assert (status.level, reason in app.findings) == ("blocked", True), status
            restarted = cluster.servers()[0]["metadata"]["name"]
            if "corefile" in options:
                cluster.delete("pods", restarted)
                until(lambda: sum(map(is_ready, cluster.servers())) == 2, "a pod of the old kind")
        assert app.config(good).level == "active"
    assert len(cluster.names("configmaps", "cluster-dns/owned")) == 3
    assert len(cluster.all("pods")) == 2


def test_a_rollout_that_never_finishes_times_out(deploy, cluster):
    app = deploy()
    never_ready = installers.corefile().replace("pods insecure", "endpoint http://127.0.0.1:1")
    with no_loss(cluster):
        status = app.config({"corefile": never_ready, "rollout-timeout": 4})
    assert status.level == "blocked"
    assert "its canary is not ready after 4 s; the old DNS still serves" in app.findings


def test_more_replicas_than_fit_block_with_the_schedulers_reason(deploy, cluster):
    app = deploy({"resources": "requests: {cpu: 1500m}"})
    status = app.config({"replicas": "3"})
    assert (status.level, "2/3" in status.message, "Insufficient cpu" in status.message) == (
        "blocked",
        True,
        True,
    )


def test_what_is_replaced_can_be_set_again_from_the_history(deploy, cluster):
    app = deploy({"records": "a.example 192.0.2.1\nb.example 192.0.2.2\n"})
    app.config({"records": "", "cache-ttl": 5})
    history = app.run("history")
    newest = json.loads(history["entries"])[0]
    assert (newest["from"], newest["to"], newest["when"][-1]) == ("draining", "serving", "Z")
    assert "cache-ttl: unset -> 5; records: -a.example 192.0.2.1, -b.example" in history["changes"]
    assert "edit" not in history["table"]
    assert history["reset"] == "cache-ttl"
    app.config(yaml.safe_load(history["config"])["cluster-dns"] | {"cache-ttl": None})
    assert resolve(cluster.address(), "b.example") == ["192.0.2.2"]
    reasons = [
        event["reason"]
        for event in cluster.all("events")
        if event["source"].get("component") == "cluster-dns"
    ]
    assert reasons == ["Starting", "Draining", "Serving"] * 3
