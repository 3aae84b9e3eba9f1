"""The `kube-dns` interface: three plain strings in each unit's own bag."""

import ops


def is_related(model: ops.Model) -> bool:
    return bool(model.relations["dns-provider"])


def publish(model: ops.Model, published: tuple[str, str]) -> None:
    address, domain = published
    for relation in model.relations["dns-provider"]:
        data = {"sdn-ip": address, "domain": domain, "port": "53" if address else ""}
        relation.data[model.unit].update(data)
