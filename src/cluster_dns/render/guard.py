"""The admission policy that denies deleting the DNS Service."""

from cluster_dns import templates
from cluster_dns.model.names import Json, key_of


def deletion_guard(service: Json) -> list[Json]:
    return templates.manifests("common/guard.yaml.j2", service=key_of(service).name)
