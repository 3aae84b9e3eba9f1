"""Lay out what a change would do so that it fits one screen, with the verdict last."""

import textwrap

_MAX_IN_SECTION = 8


def _cut(body: str) -> str:
    lines = body.split("\n")
    more = f"and {len(lines) - _MAX_IN_SECTION + 1:,} more"
    return "\n".join([*lines[: _MAX_IN_SECTION - 1], more]) if lines[_MAX_IN_SECTION:] else body


def summary(sections: dict[str, str], verdict: str, corefile: str = "") -> str:
    """Return each section that has something to say, the Corefile's diff, and the verdict."""
    bodies = {heading: _cut(body) for heading, body in sections.items()} | {"Corefile": corefile}
    parts = (f"{title}:\n{textwrap.indent(body, '  ')}" for title, body in bodies.items() if body)
    return "\n".join([*parts, verdict])
