"""The actions. Their results are for a person to read and for a script to rely on."""

from collections.abc import Callable, Mapping
from typing import Any

from cluster_dns.actions import (
    changing,
    diagnose,
    export,
    history,
    plan,
    recommend,
    resolve,
    rollback,
    show_config,
    status,
    verify,
)
from cluster_dns.actions.result import MAX_VALUE, Result
from cluster_dns.kube.connection import TransientError
from cluster_dns.model.messages import StatusError, shorten
from cluster_dns.model.redaction import redact
from cluster_dns.session import Session

_ACTIONS: dict[str, Callable[..., Result]] = {
    "diagnose": diagnose.show,
    "export": export.show,
    "hand-back": changing.hand_back,
    "history": history.show,
    "inherit": changing.inherit,
    "plan": plan.show,
    "recommend-resources": recommend.show,
    "reconcile": changing.reconcile,
    "resolve": resolve.show,
    "restart": changing.restart,
    "rollback": rollback.run,
    "show-config": show_config.show,
    "status": status.show,
    "verify": verify.show,
}


def run(name: str, session: Session, parameters: Mapping[str, Any]) -> Result:
    try:
        arguments = {key.replace("-", "_"): value for key, value in parameters.items()}
        result = _ACTIONS[name](session, **arguments)
    except (StatusError, TransientError) as error:
        return Result({}, error.finding.message)
    values = {}
    for key, value in result.values.items():
        text = redact(value).replace("\0", " ")
        values[key] = shorten(text, MAX_VALUE if text.isascii() else MAX_VALUE // 4)
    return result._replace(values=values)
