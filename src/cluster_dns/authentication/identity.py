"""Who a kubeconfig's cluster and user say that we are, by kubectl's rules.

Each field is obeyed or refused by name, since one that was dropped could act as someone else.
"""

import base64
import json
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.objects.names import Json

_EXCLUSIVE = (
    ("certificate-authority", "certificate-authority-data"),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("client-certificate", "client-certificate-data"),
    ("client-key", "client-key-data"),
    ("token", "username"),
    ("tokenFile", "username"),
    ("auth-provider", "exec"),
)
_CERTIFICATES = ("client-certificate", "client-certificate-data")
_KEYS = ("client-key", "client-key-data")
_OF_TLS = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")
_PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_FOR_PLUGIN = "client.authentication.k8s.io/exec"


class Identity(NamedTuple):
    cluster: Json
    user: Json  # only the fields that lightkube treats as kubectl does
    headers: tuple[tuple[str, str], ...] = ()
    plugin: Json | None = None


def _check(fields: Json) -> None:
    for one, other in _EXCLUSIVE:
        if fields.get(one) and fields.get(other):
            raise InputError(f"it has both {one} and {other}", remedy="keep one")
    if fields.keys() & _CERTIFICATES and not fields.keys() & _KEYS:
        raise InputError("its client-certificate has no client-key", remedy="add that")
    if "as" not in fields and any(map(fields.get, ("as-groups", "as-uid", "as-user-extra"))):
        raise InputError("as-groups, as-uid and as-user-extra need a user", remedy="add `as`")


def _impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    headers += [("Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    return [(f"Impersonate-{name}", str(value)) for name, value in headers if value]


def _oidc_token(provider: Json) -> str:
    """Return the provider's token. Renewing it would mean writing the kubeconfig."""
    if provider.get("name") != "oidc":
        raise InputError("its auth-provider is not oidc", remedy="use a credential plugin")
    try:
        token = str(provider["config"]["id-token"])
        is_live = (
            json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time()
        )
    except (KeyError, IndexError, TypeError, ValueError):
        is_live = False
    if not is_live:
        problem = "its auth-provider has no id-token that is still valid"
        raise InputError(problem, remedy="run any kubectl command, which renews it")
    return token


def _plugin(plugin: Json, cluster: Json, folder: Path) -> Json:
    """Return the plugin's settings, with the cluster as it is to be told of it."""
    if plugin.get("apiVersion") not in _PLUGIN_VERSIONS or not plugin.get("command"):
        raise InputError(
            "its exec needs a command, and the apiVersion v1 or v1beta1", remedy="correct it"
        )
    if not plugin.get("provideClusterInfo"):
        return plugin
    told = {k: v for k, v in cluster.items() if k not in ("extensions", "certificate-authority")}
    if name := cluster.get("certificate-authority"):
        told["certificate-authority-data"] = base64.b64encode((folder / name).read_bytes()).decode()
    own = [
        each["extension"] for each in cluster.get("extensions", ()) if each["name"] == _FOR_PLUGIN
    ]
    return plugin | {"cluster": told | {"config": next(iter(own), None)}}


def of(cluster: Json, user: Json, folder: Path) -> Identity:
    """Return what to send. `folder` is the kubeconfig's, from which its paths start."""
    _check(cluster | user)
    if "://" not in cluster["server"]:
        uses_tls = any(map((cluster | user).get, (*_OF_TLS, *_CERTIFICATES)))
        cluster = cluster | {"server": f"{'https' if uses_tls else 'http'}://{cluster['server']}"}
    headers = _impersonation(user)
    if not cluster["server"].startswith("https://"):  # where no credential may be sent
        return Identity(cluster, {}, tuple(headers))
    sent = {
        name: user[name] for name in ("token", "tokenFile", *_CERTIFICATES, *_KEYS) if name in user
    }
    has_token = "token" in sent or "tokenFile" in sent
    if "username" in user:
        pair = base64.b64encode(f"{user['username']}:{user.get('password', '')}".encode())
        headers.append(("Authorization", f"Basic {pair.decode()}"))
    elif "auth-provider" in user and not has_token:
        sent["token"] = _oidc_token(user["auth-provider"])
    is_needed = "exec" in user and not (
        has_token or "username" in user or sent.keys() & _CERTIFICATES
    )
    plugin = _plugin(user["exec"], cluster, folder) if is_needed else None
    return Identity(cluster, sent, tuple(headers), plugin)
