"""Pick the first source of credentials that exists."""

import ops

from cluster_dns.kube import credentials
from cluster_dns.kube.credentials import Credentials, unusable
from relations import kube_control

_SECRET = "the kubeconfig secret"


def find(model: ops.Model) -> Credentials:
    if uri := model.config.get("kubeconfig"):
        try:
            content = model.get_secret(id=str(uri)).get_content(refresh=True)
        except ops.ModelError:
            cure = f"run `juju grant-secret {uri} {model.app.name}`"
            raise unusable(_SECRET, "it does not exist or is not granted", cure) from None
        if "kubeconfig" not in content:
            cure = f"run `juju update-secret {uri} kubeconfig#file=PATH`"
            raise unusable(_SECRET, "it has no key `kubeconfig`", cure)
        return credentials.from_kubeconfig(content["kubeconfig"], _SECRET)
    if access := kube_control.access(model):
        return credentials.from_token(*access, "the kube-control relation")
    return credentials.from_unit(model.app.name)
