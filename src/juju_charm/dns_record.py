"""The `dns_record` interface: a JSON list under `dns_entries`, in each application's bag."""

import functools
import json
from typing import TYPE_CHECKING

import ops

from juju_charm.tool_errors import ToolErrors

if TYPE_CHECKING:
    from cluster_dns.model.inputs.intent import RecordRequests

_ENDPOINT, _KEY = "dns-record", "dns_entries"


def requests(model: ops.Model, tool_errors: ToolErrors) -> "RecordRequests":
    from cluster_dns.model.inputs.intent import RecordRequest, RecordRequests

    def read(relation: ops.Relation) -> RecordRequest:
        return RecordRequest(
            relation.id, relation.app.name, relation.data[relation.app].get(_KEY, "")
        )

    relations = tool_errors.catch(
        "list the dns-record relations", lambda: model.relations[_ENDPOINT]
    )
    found = [
        tool_errors.catch(f"read the relation dns-record:{each.id}", functools.partial(read, each))
        for each in relations or ()
    ]
    return RecordRequests(tuple(filter(None, found)), relations is not None and all(found))


def publish(
    model: ops.Model, replies: dict[int, list[dict[str, str]]], tool_errors: ToolErrors
) -> None:
    """Write the reply to each request. An empty list is written too, as the requirer expects it."""

    def write(number: int) -> None:
        if relation := model.get_relation(_ENDPOINT, number):
            relation.data[model.app][_KEY] = json.dumps(replies[number])

    for number in replies:
        tool_errors.catch(
            f"answer on the relation dns-record:{number}", functools.partial(write, number)
        )
