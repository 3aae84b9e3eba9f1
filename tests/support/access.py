"""The lab's own credentials, in their parts."""

import json
import os
from pathlib import Path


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
