"""The status is true, says what is missing, and its remedies work."""

import pytest

from lab import upstream
from lab.cluster import until
from lab.juju import ActionError
from lab.queries import answers, resolve
from support import installers
from support.findings import Status
from support.traffic import no_loss


def test_an_outage_says_what_is_gone_and_what_to_run(deploy, cluster):
    app = deploy()
    address = cluster.address()
    cluster.delete("services", "kube-dns")
    cluster.delete("deployments", "cluster-dns-coredns")
    app.config({"topology": "ring"}, settle=False)
    found = app.run("status")  # before the hook
    assert (found["status"], "; also topology: " in found["message"]) == ("blocked", True)
    gone = "DNS is down: Service kube-dns and Deployment cluster-dns-coredns are gone"
    assert found["findings"].startswith(f"down: {gone}; run `reconcile`")
    assert [line.split(": ")[0] for line in found["findings"].splitlines()[:2]] == [
        "down",
        "problem",
    ]
    assert Status.of(app.run("reconcile")).leads_with("InvalidOption", 'topology: "ring"')
    assert answers(address)


def test_an_outage_while_paused_or_scaled_to_zero_ends_as_the_status_says(deploy, cluster):
    app = deploy({"management-mode": "ensure-exists", "replicas": "1"})
    cluster.kubectl("scale", "deployment/cluster-dns-coredns", "--replicas=0")
    until(lambda: not cluster.serving_nodes())
    assert app.fire("update-status") == (
        "blocked",
        "DNS is down: Deployment cluster-dns-coredns is scaled to zero; "
        "scale it up, or set management-mode=reconcile",
    )
    assert app.config({"management-mode": "paused"}).message.endswith(
        "undo the pause by management-mode"
    )
    assert app.config({"management-mode": "reconcile"}).level == "active"


def test_a_refusal_stands_while_the_old_upstream_is_down_too(deploy, cluster):
    app = deploy()
    refusal = app.config({"upstreams": "10.1.0.1:9"})
    assert "asked for an outside name" in refusal.message
    with upstream.behaving(down=True):
        assert app.fire("update-status").level == "blocked"
    assert resolve(cluster.address(), "a.example.com") == [upstream.ANSWER]


def test_an_operator_whose_upstream_is_dead_can_move_to_one_that_answers(deploy, cluster, resolver):
    app = deploy()
    with upstream.behaving(down=True):
        assert app.config({"upstreams": resolver("192.0.2.2", "example.com")}).level == "active"
    assert resolve(cluster.address(), "a.example.com") == ["192.0.2.2"]


def test_a_first_deploy_that_a_quota_cuts_short_is_published_and_degraded(deploy, cluster):
    cluster.kubectl("create", "quota", "one-pod", "--hard=pods=1")
    until(lambda: cluster.get("resourcequotas", "one-pod")["status"].get("used"), "the quota")
    app = deploy()
    relation = app.relate("dns-provider", "control-plane")
    assert app.status.level == "blocked"
    assert app.status.leads_with("PodsDegraded", "1/2")
    assert app.findings.has("PodsDegraded", "exceeded quota: one-pod")
    assert relation.bags["cluster-dns/0"]["sdn-ip"] == cluster.address()


def test_a_dead_webhook_is_named(deploy, cluster):
    app = deploy({"replicas": "1"})
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}
    webhook = {
        "name": "policy.example.com",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    plural = "validatingwebhookconfigurations"
    cluster.api.call(
        "POST", cluster.path(plural), {"metadata": {"name": "dead"}, "webhooks": [webhook]}
    )

    def is_in_force():
        with pytest.raises(RuntimeError) as refusal:
            cluster.kubectl(
                "create", "deployment", "cluster-dns-coredns", "--image=a", "--dry-run=server"
            )
        return "policy.example.com" in str(refusal.value)

    until(is_in_force, "the webhook")
    app.waits = False  # as it goes on trying
    status = app.config({"replicas": "2"})
    assert (status.level, '"policy.example.com"' in app.findings) == ("blocked", True)
    cluster.delete(plural, "dead")
    until(lambda: not is_in_force(), "the webhook to go")
    assert Status.of(app.run("reconcile")).only_serves(2)


def test_a_damaged_history_is_reported_and_kept(deploy, cluster):
    app = deploy({"replicas": "1"})
    damage = {"binaryData": {"history.json.xz": "AAAA"}}
    cluster.patch("configmaps", "cluster-dns-history", damage)
    with pytest.raises(ActionError, match="history: it is damaged"):
        app.run("history")
    message = app.found({"replicas": "2"})
    kept = message.rpartition("the history was damaged, and is kept in ConfigMap ")[2]
    assert cluster.get("configmaps", kept)["binaryData"] == damage["binaryData"]
    assert "replicas: 1 -> 2" in app.run("history")["table"]
    cluster.delete("configmaps", kept)
    assert app.fire("update-status").only_serves(2)


def test_before_a_takeover_the_status_action_shows_what_serves(deploy, cluster):
    address = installers.install(cluster, installers.plain(replicas=2))
    found = deploy({"management-mode": "paused"}).run("status")
    shown = [found[key] for key in ("provider", "version", "serving", "wanted", "address")]
    assert shown == ["coredns", installers.RELEASE, "2", "2", address]


def test_no_action_shows_a_credential_from_a_corefile(deploy, cluster):
    text = installers.corefile("nomad { token hunter2 }\n# aws_access_key ID hunter2")
    app = deploy({"replicas": "1"})
    shown = [app.run("plan", options=f"corefile: {text!r}".replace("'", '"'))]
    shown += [app.config({"corefile": text}), app.config({"corefile": ""}), app.run("history")]
    assert "nomad" in shown[0]["diff"]
    assert "nomad" in shown[-1]["config"]
    assert "hunter2" not in str([shown, app.state.log])


def test_a_health_endpoint_on_loopback_is_opened_to_the_kubelet(deploy, cluster):
    app = deploy({"replicas": "1"})
    with no_loss(cluster):
        text = installers.corefile().replace("health", "health [::1]:8080")
        assert app.config({"corefile": text}).level == "active"
    [pod] = cluster.servers()
    assert cluster.api.http.get(f"http://{pod['status']['podIP']}:8080/health").is_success


def test_a_canary_whose_liveness_probe_would_fail_is_refused(deploy, cluster):
    app = deploy({"replicas": "1"})
    text = installers.corefile().replace("health", "health 127.0.0.{$UNSET}1:8080")
    assert "nothing listens on port 8080" in app.config({"corefile": text}).message
