"""The `dns_record` interface: a JSON list under `dns_entries`, in each application's bag."""

import json

import ops

_ENDPOINT, _KEY = "dns-record", "dns_entries"


def requests(model: ops.Model) -> dict[int, tuple[str, str]]:
    """Return each relation's application, with what it asks for."""
    return {
        relation.id: (relation.app.name, relation.data[relation.app].get(_KEY, ""))
        for relation in model.relations[_ENDPOINT]
        if relation.app
    }


def publish(model: ops.Model, replies: dict[int, list[dict[str, str]]]) -> None:
    """The list is there even if it is empty, since the requirer's library expects it."""
    for relation in model.relations[_ENDPOINT]:
        if relation.id in replies:
            relation.data[model.app][_KEY] = json.dumps(replies[relation.id])
