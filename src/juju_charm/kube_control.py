"""The `kube-control` and `tls-certificates` interfaces of Charmed Kubernetes.

Read directly: the interface's own package needs pydantic, which would slow every hook by a third,
and it logs the relation's data, tokens included, when that is incomplete.
"""

import json
from typing import Any, NamedTuple

import ops

from cluster_dns.model.findings.messages import Message, StatusError


class Access(NamedTuple):
    servers: list[str]
    ca: str
    token: str


def _user(model: ops.Model) -> str:
    return f"system:cluster-dns:{model.unit.name.replace('/', '-')}"


def _offered(model: ops.Model, endpoint: str, key: str) -> list[str]:
    relation = model.get_relation(endpoint)
    units = sorted(relation.units, key=lambda unit: unit.name) if relation else []
    return [value for unit in units if relation and (value := relation.data[unit].get(key))]


def _decoded(model: ops.Model, key: str, kind: type) -> list[Any]:
    found = []
    for text in _offered(model, "kube-control", key):
        try:
            found.append(json.loads(text))
        except ValueError:
            continue
    return [each for each in found if isinstance(each, kind)]


def is_withheld(error: ops.ModelError) -> bool:
    """Say whether Juju has answered that there is no such secret for us, and not just failed."""
    return isinstance(error, ops.SecretNotFoundError) or "permission denied" in str(error)


def _secret(model: ops.Model, uri: str, key: str) -> str:
    try:
        return model.get_secret(id=uri).get_content(refresh=True).get(key, "")
    except ops.ModelError as error:
        if is_withheld(error):
            return ""
        raise


def request_credentials(model: ops.Model) -> None:
    """Ask the control plane for a token. Every unit asks, so that the next leader has one."""
    if relation := model.get_relation("kube-control"):
        # Canonical Kubernetes gives a token for this user and group, which deploy/rbac.yaml binds.
        # Charmed Kubernetes gives its administrator's.
        request = {
            "kubelet_user": _user(model),
            "auth_group": "cluster-dns",
            "schema_vers": "[0, 1]",
        }
        relation.data[model.unit].update(request)


def registry(model: ops.Model) -> str:
    from cluster_dns.model.answers import values

    try:
        return values.registry(_offered(model, "kube-control", "registry-location")[0])
    except (IndexError, ValueError):
        return ""


def access(model: ops.Model) -> Access | None:
    """Return what the relation gives, None if there is none, or raise while it is incomplete."""
    if not model.get_relation("kube-control"):
        return None
    servers = [str(url) for each in _decoded(model, "api-endpoints", list) for url in each]
    grants = [each.get(_user(model)) for each in _decoded(model, "creds", dict)]
    tokens = [
        _secret(model, grant["secret-id"], "client-token")
        if grant.get("secret-id")
        else grant.get("client_token", "")
        for grant in grants
        if isinstance(grant, dict)
    ]
    if not servers or not any(tokens):
        raise StatusError(Message.CREDENTIALS_PENDING(what="credentials", relation="kube-control"))
    uris = _offered(model, "kube-control", "ca-certificate-secret-id")
    authorities = [_secret(model, uri, "ca-certificate") for uri in uris[:1]]
    authorities += _offered(model, "certificates", "ca")
    if not any(authorities):
        if not model.get_relation("certificates"):
            raise StatusError(Message.NO_CERTIFICATE_AUTHORITY())
        raise StatusError(Message.CREDENTIALS_PENDING(what="the CA", relation="certificates"))
    # All of them, since units disagree while a CA is being rotated.
    bundle = "\n".join(dict.fromkeys(filter(None, authorities)))
    return Access(list(dict.fromkeys(servers)), bundle, next(filter(None, tokens)))
