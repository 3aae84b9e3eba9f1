"""Options as they may be shown, with any credential hidden."""

from collections.abc import Mapping

from cluster_dns.model.findings.messages import InputError
from cluster_dns.model.findings.redaction import HIDDEN, redact, redact_comments, redacted
from cluster_dns.model.inputs.option_values import Changes
from cluster_dns.options.declared import OPTIONS, Form
from cluster_dns.options.parsers import text

_DEEPEST = 18


def _document(raw: str) -> str:
    try:
        document = text.plain(text.load(text.clean(raw), verbatim=True, deepest=_DEEPEST))
    except InputError:
        return HIDDEN
    hidden = redacted(document)
    return raw if (hidden, redact_comments(raw)) == (document, raw) else text.dump(hidden)


_HIDE = {Form.CHECKED: redact_comments, Form.FREE_TEXT: redact, Form.DOCUMENT: _document}


def redact_options(options: Mapping[str, str | int | bool | None]) -> Changes:
    """Return the options with every credential hidden."""
    return {
        name: _HIDE[OPTIONS[name].form if name in OPTIONS else Form.CHECKED](value)
        if isinstance(value, str)
        else value
        for name, value in options.items()
    }


def for_command(changes: Changes) -> Changes:
    """Return the changes if a suggested command may show them, and none if they hold a secret."""
    return changes if redact_options(changes) == changes else {}
