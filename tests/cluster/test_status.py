"""The status is true, says what is missing, and its remedies work."""

import pytest

from lab.cluster import until
from lab.queries import answers
from support import installers
from support.findings import Status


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
    assert {"ObjectsMissing", "ServiceMissing", "InvalidOption"} <= set(found["codes"].split(","))
    assert Status.of(app.run("reconcile")).leads_with("InvalidOption", 'topology: "ring"')
    assert answers(address)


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
    status = app.config({"replicas": "2"})
    assert (status.level, '"policy.example.com"' in app.findings) == ("blocked", True)
    cluster.delete(plural, "dead")
    until(lambda: not is_in_force(), "the webhook to go")
    assert Status.of(app.run("reconcile")).only_serves(2)


def test_a_canary_whose_liveness_probe_would_fail_is_refused(deploy, cluster):
    app = deploy({"replicas": "1"})
    text = installers.corefile().replace("health", "health 127.0.0.{$UNSET}1:8080")
    assert "nothing listens on port 8080" in app.config({"corefile": text}).message


def test_the_state_is_reconciling_until_a_change_is_over(deploy):
    app = deploy({"replicas": "1"})
    app.waits = False
    assert app.config({"cache-ttl": 9}).level == "waiting"  # the hook has not waited
    assert app.run("status")["state"] == "reconciling"
    app.settle_until(lambda: app.is_done)
    assert app.run("status")["state"] == "ready"
