"""Pick the first source of credentials that exists. One that cannot be read stays as it was."""

import json
import os

import ops

from cluster_dns.authentication import credentials
from cluster_dns.authentication.credentials import Credentials, unusable
from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects.names import Json
from juju_charm import kube_control
from juju_charm.tool_errors import failure_to

_SECRET = "the kubeconfig secret"


def _from_secret(model: ops.Model, uri: str) -> Json:
    try:
        content = model.get_secret(id=uri).get_content(refresh=True)
    except ops.ModelError as error:
        if not kube_control.is_withheld(error):
            raise
        remedy = f"run `juju grant-secret {uri} {model.app.name}`, then `reconcile`"
        raise unusable(_SECRET, "not granted", remedy) from None
    if "kubeconfig" not in content:
        remedy = f"run `juju update-secret {uri} kubeconfig#file=PATH`"
        raise unusable("the secret", "it has no key `kubeconfig`", remedy)
    return {"kubeconfig": content["kubeconfig"]}


def _given(model: ops.Model) -> Json:
    """Return what Juju gives, which is empty if the unit is to use its own."""
    if uri := model.config.get("kubeconfig"):
        return _from_secret(model, str(uri))
    access = kube_control.access(model)
    return access._asdict() if access else {}


def _given_or_kept(model: ops.Model, stored: ops.BoundStoredState, is_leaving: bool) -> Json:
    """Return the credentials that Juju gives, or the last ones if it cannot.

    A unit that is leaving has lost its relations, and still has the cluster to release.
    """
    kept = str(stored.credentials)
    try:
        stored.credentials = kept if kept and is_leaving else json.dumps(_given(model))
    except ops.ModelError as error:
        if not kept:
            raise StatusError(failure_to("read the credentials", error)) from None
    except StatusError:  # they have been taken away
        stored.credentials = ""
        raise
    return dict(json.loads(str(stored.credentials)))


def find(model: ops.Model, stored: ops.BoundStoredState, is_leaving: bool) -> Credentials:
    given = _given_or_kept(model, stored, is_leaving)
    if "kubeconfig" in given:
        return credentials.from_kubeconfig(given["kubeconfig"], _SECRET)
    if given:
        return credentials.from_token(**given, source="the kube-control relation")
    trust = f"run `juju trust {model.app.name} --scope=cluster`"
    if found := credentials.from_this_machine(trust):
        return found
    is_on_kubernetes = "KUBERNETES_SERVICE_HOST" in os.environ
    remedy = (
        trust
        if is_on_kubernetes
        else "set the kubeconfig option to a secret, or relate kube-control"
    )
    raise StatusError(Message.NO_CREDENTIALS(remedy=remedy))
