"""Hide the credentials that a value may hold, before it is serialised, shown or logged."""

import re
from collections.abc import Iterable
from typing import Any

HIDDEN = "REDACTED"
_SECRET_WORD = (
    r"[\w-]{0,60}?(?:token|secret|passw|credential|(?:access|api|client|private)[_-]?key)"
    r"[\w-]{0,60}"
)
# A file may hold JSON, which writes a line break as two characters.
_REST_OF_LINE = r"(?:(?!\\n)[^\n])+"
# A host may be called `secrets` or `token`. Then an address follows, or the rest of a record.
_OF_A_HOST = (
    r"[0-9.]+[ \t]*$|(?:[0-9]\w*[ \t]+)?(?:IN[ \t]|(?-i:A|AAAA|CNAME|MX|NS|PTR|SRV|TXT)[ \t])"
)
# People keep the old setting in a comment. The bare plural is prose.
_IN_COMMENT = (
    rf"(#(?:(?!\\n)[^\n#]){{0,200}}?(?<![\w-])(?!(?:secrets|tokens|passwords)[ \t]+[^:=])"
    rf"{_SECRET_WORD}[ \t:=]+){_REST_OF_LINE}"
)
_PATTERNS = (
    # A setting at the start of a line, diff line, block or quotation.
    rf"((?:^|\\n|[{{`])[-+ \t]{{0,200}}+(?:export )?{_SECRET_WORD}(?:[ \t]*+[:=][ \t]*+|[ \t]++))"
    rf"(?!{_OF_A_HOST}|{HIDDEN}|[|>][-+]?$){_REST_OF_LINE}",
    rf'("{_SECRET_WORD}"[ \t]*:[ \t]*")(?:[^"\\\n]|\\.)+',  # in JSON
    rf"((?<![\w-])--?{_SECRET_WORD}=)\S+",  # a program's argument
    _IN_COMMENT,
    r"(://)[^/@\s:]{1,200}:[^/@\s]{1,2000}(?=@)",
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:[^-]|-(?!----))+",
)
# A log has no syntax to go by, so these hide more than they must.
_IN_A_LOG = (
    rf"((?<![\w./-]){_SECRET_WORD}\\?[\"']?(?:[ \t]*[:=][ \t]*|[ \t]+(?=\\?[\"'])))"
    r"\\?[\"']?[^\s\"'&,]+",
    r"(\b(?:bearer|basic)[ \t]+)[\w.~+/=-]{6,}",
    r"(\b(?:token|password)[ \t]+)(?=\S*[0-9])\S{6,}",
    r"([?&](?:sig|signature|key|auth|code)=)[^\s&\"']+",
    r"()\beyJ[\w-]{8,}\.[\w.-]+",  # a JSON web token
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()(?<![\w/.-])(?=[a-z+_]*[0-9])[a-z0-9+_]{32,}=*",
)
_MAY_HOLD_CREDENTIAL = re.compile(r"token|secret|passw|credential|key|@", re.I)


def _hidden(text: str, patterns: Iterable[str]) -> str:
    if _MAY_HOLD_CREDENTIAL.search(text):
        for pattern in patterns:
            text = re.sub(pattern, rf"\1{HIDDEN}", text, flags=re.I | re.M)
    return text


def redact(text: str) -> str:
    """Return the text with all that looks like a credential hidden."""
    return _hidden(text, _PATTERNS)


def redact_log(line: str) -> str:
    """Return a line of any program's log with all hidden that could be a credential."""
    for pattern in _IN_A_LOG:
        line = re.sub(pattern, rf"\1{HIDDEN}", line, flags=re.I)
    return redact(line)


def redact_comments(text: str) -> str:
    return _hidden(text, [_IN_COMMENT])


def _names_a_credential(key: object) -> bool:
    """Say whether a field holds a credential. One such as `secretName` only refers to one."""
    word = str(key).rpartition("/")[2]
    return bool(re.fullmatch(_SECRET_WORD, word, re.I)) and not word.lower().endswith("name")


def redacted(value: Any) -> Any:
    """Return a copy of any plain value with its credentials hidden.

    Every environment value is hidden, as it may hold a credential under any name.
    """
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return [redacted(item) for item in value]
    if not isinstance(value, dict):
        return value
    found = {
        key: HIDDEN if isinstance(item, str) and _names_a_credential(key) else redacted(item)
        for key, item in value.items()
        if key != "kubectl.kubernetes.io/last-applied-configuration"
    }
    if isinstance(found.get("env"), list):
        found["env"] = [
            each | {"value": HIDDEN} if isinstance(each, dict) and each.get("value") else each
            for each in found["env"]
        ]
    return found
