"""Hide the credentials that a config may hold, before it is shown or logged."""

import re

_SECRET_WORD = r"[\w-]*(?:token|secret|passw|credential|(?:access|api|private)[_-]?key)[\w-]*"
# Text may have come through JSON or YAML, which write a line break as two characters.
_REST_OF_LINE = r"(?:(?!\\n)[^\n])+"
_PATTERNS = (
    # A setting at the start of a line, diff line, block or quotation, unless it is a host's name.
    rf"((?:^|\\n|[{{`])[-+ \t]*{_SECRET_WORD}[ \t]+)(?![0-9.]+\s*$|REDACTED){_REST_OF_LINE}",
    # The same anywhere in a comment, where people keep the old one.
    rf"(#(?:(?!\\n)[^\n#]){{0,200}}?\b{_SECRET_WORD}[ \t:=]+){_REST_OF_LINE}",
    r"(://)[^/@\s]+:[^/@\s]+(?=@)",
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+",
)


def redact(text: str) -> str:
    for pattern in _PATTERNS:
        text = re.sub(pattern, r"\1REDACTED", text, flags=re.I | re.M)
    return text
