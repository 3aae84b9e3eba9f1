"""The lab's own credentials, in their parts."""

import json
import os
from pathlib import Path

import yaml

from lab.api import kubeconfig
from lab.install import ROOT
from support.installers import thing


def admin():
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster = config["clusters"][0]["cluster"]
    return (
        cluster["server"],
        config["users"][0]["user"]["token"],
        cluster["certificate-authority-data"],
    )


def ca():
    return Path(os.environ["LAB_STATE"], "ca.crt").read_text()


def token_of(cluster, account):
    return cluster.kubectl("create", "token", account).strip()


def with_published_role(cluster):
    """Return a kubeconfig that has no more rights than deploy/rbac.yaml gives."""
    cluster.apply(*yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text()))
    server, _, authority = admin()
    return kubeconfig(server, token_of(cluster, "cluster-dns-charm"), authority)


def read_only(cluster):
    """Return a kubeconfig with the rights of Kubernetes's own `view` role."""
    account = {"kind": "ServiceAccount", "name": "viewer", "namespace": "kube-system"}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    binding = thing("ClusterRoleBinding", "viewer", roleRef=role, subjects=[account])
    cluster.apply(thing("ServiceAccount", "viewer"), binding)
    server, _, authority = admin()
    return kubeconfig(server, token_of(cluster, "viewer"), authority)
