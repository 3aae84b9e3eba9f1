"""Options as they may be shown, with any credential hidden."""

from collections.abc import Mapping

from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.findings.redaction import HIDDEN, redact, redact_comments, redacted
from cluster_dns.model.inputs.option_values import Changes
from cluster_dns.options import text
from cluster_dns.options.declared import OPTIONS, Form

_DEEPEST = 18


def _document(typed: str) -> str:
    try:
        document = text.plain(text.load(text.clean(typed), verbatim=True, deepest=_DEEPEST))
    except InputError:
        return HIDDEN
    hidden = redacted(document)
    return typed if (hidden, redact_comments(typed)) == (document, typed) else text.dump(hidden)


_HIDE = {Form.CHECKED: redact_comments, Form.FREE_TEXT: redact, Form.DOCUMENT: _document}


def shown(options: Mapping[str, str | int | bool | None]) -> Changes:
    """Return the options with every credential hidden."""
    return {
        name: _HIDE[OPTIONS[name].form if name in OPTIONS else Form.CHECKED](value)
        if isinstance(value, str)
        else value
        for name, value in options.items()
    }


def for_command(changes: Changes) -> Changes:
    """Return the changes if a suggested command may show them, and none if they hold a secret."""
    return changes if shown(changes) == changes else {}
