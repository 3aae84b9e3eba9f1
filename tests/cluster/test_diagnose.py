"""Each fault is planted, and `diagnose` must name it."""

import json
import re

import pytest

from lab import upstream
from lab.cluster import until
from lab.juju import ActionError
from lab.queries import answers, ask
from support import corefiles, installers


def problems(report):
    return re.findall(r"^[0-9]+\. (.+)", report, re.M)


def test_dead_and_slow_forwarders_are_named_everywhere(deploy, cluster, resolver, writes):
    alive = resolver("192.0.2.8", "corp.example", "half.example")
    stubs = {"corp.example": alive, "half.example": [alive, "10.1.0.1:9"]}
    options = {"stub-domains": json.dumps(stubs), "records": "db.example 192.0.2.7"}
    app = deploy(options | {"replicas": "1"})
    assert app.status.only_serves(1)
    checks = {each["check"] for each in json.loads(app.run("verify")["checks"])}
    assert {"zone corp.example", "record db.example"} <= checks

    with upstream.behaving(down=True):
        assert app.fire("update-status").has("ForwarderSilent", "outside names (no reply)")
    stubs["dead.example"] = "10.1.0.1:7"
    assert app.config({"stub-domains": json.dumps(stubs)}).has("ForwarderSilent", "dead.example")
    with pytest.raises(ActionError, match=r"failed: zone dead\.example"):
        app.run("verify")
    for _ in range(25):
        answers(cluster.address(), "app.dead.example")

    reports = []
    with upstream.behaving(delay=1.2):
        table = app.run("resolve", name="slow.example.com")["table"]
        assert writes(lambda: reports.append(app.run("diagnose")["report"])) == []
    assert all(float(row.split()[-1]) >= 1200 for row in table.splitlines()[1:]), table
    found = "\n".join(problems(report := reports[0]))
    worst_first = (
        r"has failed [0-9]+% of its queries",
        r"no answer for the zone dead\.example .+ 10\.1\.0\.1:7 \(connection refused\)",
        r"an answer for outside names takes [1-4],[0-9]{3} ms",
        r"of the resolvers for the zone half\.example, 10\.1\.0\.1:9 ",
    )
    assert re.search(".*".join(worst_first), found, re.S), report
    assert "failing names: app.dead.example (" in report
    assert "failing resolvers: 10.1.0.1:7 (" in report
    assert "which take log-queries=true" in report.partition("Not looked at:")[2]


@pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
def test_clients_waste_and_kubelets(deploy, cluster, provider):
    options = {"dns-provider": provider, "log-queries": True, "replicas": "1"}
    app = deploy(options | {"service-ip": "10.152.183.53"})
    for number in range(15):
        for suffix in ("default.svc.cluster.local", "svc.cluster.local", "cluster.local", ""):
            ask(cluster.address(), f"www{number}.example.com.{suffix}")
    report = app.run("diagnose")["report"]
    kubelet, waste = problems(report)
    assert kubelet.startswith("the kubelet on node-1 points pods at 10.152.183.10; correct")
    assert re.match(r"[3-7][0-9]% of [0-9]+ queries only try a search suffix", waste)
    assert re.search(r"busiest clients: [0-9.]+ \([6-9][0-9]\)", report), report


def test_a_pod_that_was_killed_for_memory_and_an_outage(deploy, cluster, proxy):
    """The stand-in kubelet has no limits, so the proxy plants the kill."""
    app = deploy({"replicas": "1"}, kubeconfig=proxy.kubeconfig)
    assert app.run("diagnose")["report"].startswith("Nothing wrong was found.")

    def kill(request, text):
        if not re.search(r"/pods\?", request.path):
            return text
        body = json.loads(text)
        for container in (c for pod in body["items"] for c in pod["status"]["containerStatuses"]):
            container |= {"restartCount": 2, "lastState": {"terminated": {"reason": "OOMKilled"}}}
        return json.dumps(body)

    proxy.rewrite = kill
    proxy.before = lambda request: 403 if "/log" in request.path else None
    report = app.run("diagnose")["report"]
    assert "was killed for want of memory" in problems(report)[0]
    assert "the right to get pods/log" in report
    with app.held_up():
        cluster.delete("deployments", "cluster-dns-coredns")
        until(lambda: not cluster.servers())
        assert problems(app.run("diagnose")["report"])[0].startswith("DNS is down")


def test_which_rule_answers_a_name_and_where_it_came_from(deploy, cluster, resolver):
    manifests = installers.aks()
    manifests[0]["data"]["apps.override"] = corefiles.wildcard("apps.example", "192.0.2.20")
    installers.install(cluster, manifests)
    stub = resolver("192.0.2.8", "corp.example")
    app = deploy(
        {
            "stub-domains": f"corp.example {stub}",
            "rewrites": "*.old.example: *.corp.example",
            "blocked-domains": "ads.corp.example",
            "corefile-extra": "rewrite name extra.example a.example.com",
        }
    )
    expected = {
        "A.Old.Example.": f"(the option rewrites)\n  the zone corp.example: sent to {stub} "
        "(the option stub-domains)\n  a pod gives 192.0.2.8",
        "a.ads.corp.example": "ads.corp.example: NXDOMAIN (the option blocked-domains)",
        "mine.example": "the record mine.example: 192.0.2.10 (a ConfigMap that is mounted live)",
        "a.apps.example": "`template IN A apps.example {...}` may answer it first",
        "extra.example": "(the option corefile-extra)\n  outside names: sent to the node's "
        "resolvers (inherited from ConfigMap coredns)",
        "kubernetes.default.svc.cluster.local": "the cluster's Services and pods answer it",
    }
    for name, explanation in expected.items():
        assert explanation in app.run("diagnose", name=name)["report"]
    shown = app.run("show-config")
    assert re.search(
        rf"the zone corp.example +sent to {stub} +the option stub-domains", shown["about"]
    )
    assert "/etc/coredns/custom/mine.server" in shown["files"]


def test_a_missing_zone_file_and_a_rewrite_to_nowhere_are_named(deploy):
    options = {
        "corefile-extra": "qa.example {\nfile /absent.db\n}",
        "rewrites": "a.example b.invalid",
    }
    app = deploy(options | {"replicas": "1"})
    found = problems(app.run("diagnose", name="db.qa.example")["report"])
    assert "the zone qa.example gives SERVFAIL: /absent.db is missing; correct that file" in found
    with pytest.raises(ActionError) as caught:
        app.run("verify")
    checks = json.loads(caught.value.results["checks"])
    failed = {each["check"] for each in checks if each["result"] != "ok"}
    assert failed == {"zone qa.example", "rewrite of a.example"}


def test_the_charms_own_questions_raise_no_alarm_where_there_is_no_way_out(deploy, cluster):
    app = deploy({"upstreams": "10.1.0.1:9", "replicas": "1"})
    for _ in range(25):
        assert answers(cluster.address())
    for _ in range(3):
        app.fire("update-status")
    report = app.run("diagnose")["report"]
    assert int(re.search(r" ([0-9]+)% ", report.partition("Pods:")[2])[1]) > 5, report
    assert "of its queries" not in report
