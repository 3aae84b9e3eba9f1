"""The admission policy that denies deleting the DNS Service."""

from cluster_dns import templates
from cluster_dns.model import names
from cluster_dns.model.names import Json, key_of


def deletion_guard(service: Json, application: str, is_asked_for: bool) -> list[Json]:
    name = key_of(service).name
    ways = [f"`juju config {application} deletion-protection=false`"] * is_asked_for
    ways += [f"`kubectl -n {names.NAMESPACE} annotate service {name} {names.ALLOW_DELETION}=true`"]
    denial = f"every pod uses this Service for DNS; to delete it, first run {' or '.join(ways)}"
    return templates.manifests(
        "common/guard.yaml.j2", service=name, is_asked_for=is_asked_for, denial=denial
    )
