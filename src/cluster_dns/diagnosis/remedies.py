"""Word a remedy as a command that can be pasted."""

import json
import shlex

from cluster_dns.diagnosis.snapshot import Snapshot
from cluster_dns.model.inputs.settings import Mode
from cluster_dns.model.objects.names import Json, Key


def kubectl(namespace: str, *words: str) -> str:
    return shlex.join(["kubectl", *(["-n", namespace] if namespace else []), *words])


def run(*commands: str) -> str:
    return f"run `{' && '.join(commands)}`"


def patch(key: Key, body: Json | list[Json]) -> str:
    kind = "--type=json" if isinstance(body, list) else "--type=merge"
    text = json.dumps(body, separators=(",", ":"))
    return kubectl(key.namespace, "patch", key.kind.lower(), key.name, kind, "-p", text)


def create(manifest: Json) -> str:
    text = json.dumps(manifest, separators=(",", ":"))
    return f"echo {shlex.quote(text)} | kubectl create -f -"


def restart(workload: Key) -> str:
    return kubectl(
        workload.namespace, "rollout", "restart", f"{workload.kind.lower()}/{workload.name}"
    )


def unless_managed(dns: Snapshot, remedy: str) -> str:
    """Return the remedy, or where we manage the objects, the one that puts them all back."""
    if dns.is_managed and dns.record.settings.mode is not Mode.RECONCILE:
        return "set management-mode=reconcile"
    return "run `reconcile`" if dns.is_managed else remedy


def change(dns: Snapshot, option: str, by_hand: str) -> str:
    """Return where a part of the config is changed: in an option, or in its ConfigMap."""
    if dns.is_managed or not dns.config:
        return f"set {option}"
    edit = kubectl(dns.namespace, "edit", "configmap", dns.config.server.source)
    return f"{by_hand}, with `{edit}`"
