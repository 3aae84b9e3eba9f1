"""Drift detection, against the API server's own record of who set each field."""

import copy
import json
import os

import pytest

from cluster_dns.authentication import credentials
from cluster_dns.kube.client import Cluster
from cluster_dns.model.objects import names
from cluster_dns.model.objects.names import key_of
from cluster_dns.state_machine.applying import drift
from support import installers

POD = {
    "containers": [
        {
            "name": "main",
            "image": "absent:1",
            "args": ["-a", "-b"],
            "ports": [{"containerPort": 53, "protocol": "UDP"}],
        }
    ],
    "nodeSelector": {"pool": "absent"},
}
DEPLOYMENT = installers.workload(
    "subject", {"app": "subject"}, POD, replicas=2, labels=names.LABELS
)
del DEPLOYMENT["metadata"]["annotations"]


class Subject:
    def __init__(self, cluster, wanted):
        self.kubectl, self.wanted, self.key = cluster.kubectl, copy.deepcopy(wanted), key_of(wanted)
        with open(os.environ["KUBECONFIG"]) as file:
            self.client = Cluster(credentials.from_kubeconfig(file.read(), "the test"))
        self.converge()

    @property
    def live(self):
        return self.client.get(self.key)

    def converge(self, keep_edits=False):
        """Return the verbs that it took and whether they undid an edit. A second go takes none."""
        writes, undoes_edit = drift.compare(self.wanted, self.live, keep_edits)
        for write in writes:
            self.client.write(write)
        assert drift.compare(self.wanted, self.live, keep_edits) == drift.Drift()
        return [type(write).__name__.lower() for write in writes], undoes_edit

    def patch(self, body, how="strategic"):
        self.kubectl("patch", self.key.kind, self.key.name, f"--type={how}", "-p", json.dumps(body))


def in_container(**fields):
    return {"spec": {"template": {"spec": {"containers": [{"name": "main", **fields}]}}}}


@pytest.fixture
def subject(cluster):
    return Subject(cluster, DEPLOYMENT)


def test_what_others_add_is_no_drift_and_outlasts_a_change(subject):
    subject.patch(in_container(env=[{"name": "THEIRS", "value": "1"}]))
    subject.patch({"metadata": {"labels": {"team": "network"}}})
    assert subject.converge() == ([], False)
    subject.wanted["spec"]["replicas"] = 3
    assert subject.converge() == (["apply"], False)
    assert "THEIRS" in str(subject.live["spec"])


@pytest.mark.parametrize(
    ("edit", "how"),
    [
        ({"spec": {"replicas": 5}}, "strategic"),
        (in_container(image="absent:2"), "strategic"),
        (in_container(args=["-a"]), "strategic"),
        ([{"op": "remove", "path": "/spec/template/spec/containers/0/ports/0"}], "json"),
        ([{"op": "remove", "path": "/spec/template/spec/nodeSelector"}], "json"),
        ([{"op": "remove", "path": "/metadata/labels/cluster-dns~1owned"}], "json"),
    ],
    ids=["number", "in-a-list", "atomic-list", "keyed-item", "map", "label"],
)
def test_an_edit_is_kept_or_undone_as_the_mode_says(subject, edit, how):
    before = subject.live["spec"]
    subject.patch(edit, how)
    assert drift.is_edited(subject.live)
    assert subject.converge(keep_edits=True) == ([], False)
    assert subject.converge() == (["apply"], True)
    assert (subject.live["spec"], drift.is_edited(subject.live)) == (before, False)


def test_a_kept_edit_gives_way_only_to_a_change_of_that_field(subject):
    subject.patch(in_container(image="absent:2"))
    subject.wanted["spec"]["replicas"] = 3
    assert subject.converge(keep_edits=True) == (["apply"], False)
    assert "absent:2" in str(subject.live["spec"])
    subject.wanted["spec"]["template"]["spec"]["containers"][0]["image"] = "absent:3"
    subject.converge(keep_edits=True)
    assert "absent:3" in str(subject.live["spec"])


def test_giving_up_the_replica_count_keeps_it(subject):
    del subject.wanted["spec"]["replicas"]
    assert subject.converge() == (["apply", "apply"], False)
    assert subject.live["spec"]["replicas"] == 2


def test_an_immutable_configmap_with_other_content_is_replaced(cluster):
    wanted = installers.thing("ConfigMap", "subject", names.LABELS, immutable=True, data={"a": "1"})
    subject = Subject(cluster, wanted)
    cluster.delete("configmaps", "subject")
    cluster.apply(wanted | {"data": {"a": "2"}})
    assert subject.converge(keep_edits=True) == ([], False)
    assert subject.converge() == (["delete", "apply"], True)
    assert subject.live["data"] == {"a": "1"}
