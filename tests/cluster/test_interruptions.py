"""Signals, an API server that is away, and a cluster that works against a change."""

import signal
import threading
import time

import pytest

from lab.cluster import until
from lab.juju import ActionError
from lab.queries import resolve
from support import warm
from support.traffic import no_loss

RECORD = ("--set", "records=a.example 192.0.2.1")


@pytest.fixture
def managed(cluster):
    assert warm.run("apply", "--set", "sample-seconds=2").code == 0


def through(proxy, folder):
    (folder / "kubeconfig").write_text(proxy.kubeconfig)
    return {"KUBECONFIG": str(folder / "kubeconfig")}


def answers_of_endpoints(cluster):
    slices = cluster.all("endpointslices", "kubernetes.io/service-name=kube-dns")
    endpoints = (each for found in slices for each in found["endpoints"] or ())
    ready = (each["addresses"][0] for each in endpoints if each["conditions"]["ready"])
    return {tuple(resolve(address, "a.example")) for address in ready}


def test_a_signal_leaves_one_revision_serving_or_says_what_to_run(
    managed, cluster, proxy, tmp_path
):
    env = through(proxy, tmp_path)
    with no_loss(cluster):
        for last, number in enumerate((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), 1):
            record = f"records=a.example 192.0.2.{last}"
            process = warm.start("apply", "--set", record, **env)
            proxy.after = lambda r, process=process, number=number: (
                r.writes and "/deployments/" in r.path and process.send_signal(number)
            )
            ran = warm.finish(process)
            assert (ran.code, "run `cluster-dns apply" in ran.remarks) == (130, True), ran
            if "answers may be split" in ran.remarks:
                assert warm.run("apply").code == 0
            assert answers_of_endpoints(cluster) == {(f"192.0.2.{last}",)}
        assert warm.run("apply").code == 0


def test_apply_waits_for_an_api_server_that_is_away_as_new_pods_start(
    managed, cluster, proxy, tmp_path
):
    went = []
    proxy.after = lambda r: r.writes and "/deployments/" in r.path and went.append(time.time())
    proxy.before = lambda _: 503 if went and time.time() < went[0] + 8 else None
    assert warm.run("apply", *RECORD, **through(proxy, tmp_path)).code == 0
    assert answers_of_endpoints(cluster) == {("192.0.2.1",)}


def test_a_drain_ends_though_a_manager_resets_the_selector(managed, cluster):
    stop, reset = threading.Event(), {"spec": {"selector": {"cluster-dns/role": None}}}

    def heal():
        while not stop.wait(0.2):
            if "cluster-dns/role" in cluster.get("services", "kube-dns")["spec"]["selector"]:
                cluster.api.call(
                    "PATCH", cluster.path("services", "kube-dns"), reset, fieldManager="argocd"
                )

    (manager := threading.Thread(target=heal)).start()
    try:
        ran = warm.run("apply", *RECORD)
    finally:
        stop.set()
        manager.join()
    assert (ran.code, "argocd resets the selector" in ran.output) == (0, True), ran
    assert answers_of_endpoints(cluster) == {("192.0.2.1",)}


def test_a_change_ends_under_a_quota_with_room_for_one_more_pod(managed, cluster):
    cluster.kubectl("create", "quota", "three", "--hard=pods=3")
    until(lambda: cluster.get("resourcequotas", "three")["status"].get("used"), "the quota")
    ran = warm.run("apply", *RECORD)
    assert (ran.code, answers_of_endpoints(cluster)) == (0, {("192.0.2.1",)}), ran


def test_on_a_full_node_no_test_preempts_and_a_plan_asks_for_room(managed, cluster):
    cpus = int(cluster.get("nodes", "node-1")["status"]["allocatable"]["cpu"])
    container = {"name": "work", "image": "absent:1"}
    container["resources"] = {"requests": {"cpu": f"{cpus * 1000 - 120}m"}}
    pod = {"metadata": {"name": "work"}, "spec": {"containers": [container]}}
    cluster.api.call("POST", cluster.path("pods", namespace="default"), pod)
    until(lambda: cluster.get("pods", "work", "default")["spec"].get("nodeName"), "the workload")
    plan, top = warm.run("plan", "--canary", *RECORD), warm.run("top", "--seconds", "1")
    assert (plan.code, "no room for 2 of the new pods" in plan.output) == (0, True), plan
    assert top.code == 0, top
    assert (
        cluster.get("pods", "work", "default")["metadata"].keys().isdisjoint({"deletionTimestamp"})
    )


def test_the_watcher_repairs_while_an_action_waits_for_its_canary(deploy, cluster):
    app = deploy({"replicas": "1"}, awake=True)
    stuck = "{pod-template: 'spec: {volumes: [{name: a, configMap: {name: absent}}]}'}"
    results = []

    def plan():
        with pytest.raises(ActionError) as failure:
            app.run("plan", canary=True, options=stuck.replace("{", "{rollout-timeout: 15, ", 1))
        results.append(failure.value)

    (action := threading.Thread(target=plan)).start()
    until(lambda: cluster.all("pods", "cluster-dns/role=canary"), "the canary")
    cluster.delete("services", "kube-dns")
    until(lambda: cluster.names("services"), "the repair")
    assert action.is_alive()
    action.join()
    assert results
