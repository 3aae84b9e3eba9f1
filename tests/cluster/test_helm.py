"""Canonical Kubernetes turns its DNS off and on with Helm, as `docs/take-over.md` describes."""

import json
import subprocess

import pytest

from lab import install
from lab.cluster import until
from lab.queries import answers
from support import installers


@pytest.fixture
def helm(cluster, tmp_path):
    """Run the real Helm on the release `ck-dns`, whose chart is the current folder."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: coredns, version: 1.0.0}")
    for number, manifest in enumerate(installers.canonical_kubernetes()):
        (tmp_path / f"templates/{number}.yaml").write_text(json.dumps(manifest))

    def run(verb):
        words = [install.helm(), "-n", "kube-system", verb, "ck-dns", *["."] * (verb == "install")]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    yield run
    cluster.kubectl("delete", "secret", "-l", "owner=helm")


@pytest.mark.long
@pytest.mark.parametrize("is_protected", [False, True], ids=["unprotected", "protected"])
def test_the_release_can_be_uninstalled_and_installed_again(deploy, cluster, helm, is_protected):
    assert helm("install").returncode == 0
    address = installers.serving(cluster, "coredns")
    app = deploy({"deletion-protection": is_protected, "replicas": "1"}, awake=True)
    assert (helm("uninstall").returncode != 0) == is_protected
    until(lambda: cluster.get("services", "coredns") and answers(address), "DNS to answer")
    if is_protected:
        assert "still in use" in helm("install").stderr
        cluster.kubectl("delete", "secret", "-l", "owner=helm,name=ck-dns")
    again = helm("install")
    assert again.returncode == 0, again.stderr
    installers.serving(cluster, "coredns")
    assert app.run("reconcile")["status"] == "active"
    assert (cluster.address("coredns"), answers(address, "mine.example")) == (address, True)
