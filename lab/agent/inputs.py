"""What a pod is given: its volumes, its resolv.conf and its environment."""

import base64
import re
from pathlib import Path

from lab.agent.site import DOMAIN, Site
from lab.api import Json
from lab.network import UPSTREAM


class MissingError(Exception):
    """The pod needs an object or a key that is not there."""


def _contents(site: Site, pod: Json, plural: str, source: Json) -> dict[str, bytes]:
    name = source.get("name") or source["secretName"]
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/{plural}/{name}"
    found = site.api.call("GET", path)
    if not found and not source.get("optional"):
        raise MissingError(f'{plural[:-1]} "{name}" not found')
    data = {key: base64.b64decode(value) for key, value in found.get("binaryData", {}).items()}
    for key, value in found.get("data", {}).items():
        data[key] = base64.b64decode(value) if plural == "secrets" else value.encode()
    if "items" not in source:
        return data
    if not source.get("optional") and any(item["key"] not in data for item in source["items"]):
        raise MissingError(f'{plural[:-1]} "{name}" lacks a key that the pod needs')
    return {item["path"]: data[item["key"]] for item in source["items"] if item["key"] in data}


def _field(pod: Json, reference: Json) -> str:
    section, _, name = reference["fieldPath"].partition(".")
    if indexed := re.fullmatch(r"(\w+)\['(.+)'\]", name):
        return str(pod[section].get(indexed[1], {}).get(indexed[2], ""))
    return str(pod[section].get(name, ""))


def _files(site: Site, pod: Json, source: Json) -> dict[str, bytes]:
    if "projected" in source:
        parts = [_files(site, pod, part) for part in source["projected"]["sources"]]
        return {path: data for part in parts for path, data in part.items()}
    if "configMap" in source:
        return _contents(site, pod, "configmaps", source["configMap"])
    if "secret" in source:
        return _contents(site, pod, "secrets", source["secret"])
    if "downwardAPI" in source:
        items = source["downwardAPI"]["items"]
        return {item["path"]: _field(pod, item["fieldRef"]).encode() for item in items}
    if "serviceAccountToken" in source:
        namespace, account = pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        reply = site.api.call("POST", path, {"spec": {"expirationSeconds": 86400}})
        if not reply:
            raise MissingError(f'serviceaccount "{account}" not found')
        return {source["serviceAccountToken"]["path"]: reply["status"]["token"].encode()}
    return {}  # any other kind of volume is an empty folder


def write_volume(site: Site, pod: Json, volume: Json, folder: Path) -> None:
    files = {folder / name: data for name, data in _files(site, pod, volume).items()}
    folder.mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        folder.with_suffix(".new").write_bytes(data)
        folder.with_suffix(".new").replace(path)
    for stale in [path for path in folder.rglob("*") if path.is_file() and path not in files]:
        stale.unlink()


def resolv_conf(site: Site, pod: Json) -> str:
    policy, extra = pod["spec"]["dnsPolicy"], pod["spec"].get("dnsConfig", {})
    servers, search, options = [], [], []
    if policy == "Default" or (policy == "ClusterFirst" and pod["spec"].get("hostNetwork")):
        servers = [site.families[0].host(UPSTREAM)]
    elif policy != "None":
        servers, options = [site.cluster_dns], ["options ndots:5"]
        search = [f"{pod['metadata']['namespace']}.svc.{DOMAIN}", f"svc.{DOMAIN}", DOMAIN]
    lines = [f"nameserver {server}" for server in servers + extra.get("nameservers", [])]
    if search := search + extra.get("searches", []):
        lines.append(f"search {' '.join(search)}")
    return "\n".join([*lines, *options, ""])


def environment(site: Site, pod: Json, container: Json) -> dict[str, str]:
    values = {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "HOSTNAME": pod["metadata"]["name"],
        "KUBERNETES_SERVICE_HOST": site.families[0].service(1),
        "KUBERNETES_SERVICE_PORT": "443",
    }
    for variable in container.get("env", []):
        source, value = variable.get("valueFrom", {}), variable.get("value", "")
        if "fieldRef" in source:
            value = _field(pod, source["fieldRef"])
        for kind, plural in (("configMapKeyRef", "configmaps"), ("secretKeyRef", "secrets")):
            if kind in source:
                data = _contents(site, pod, plural, source[kind])
                value = data.get(source[kind]["key"], b"").decode()
        values[variable["name"]] = value
    return values
