"""Write what is derived from the code: the table of statuses in the reference."""

import sys
from pathlib import Path

from lab.install import ROOT

sys.path.append(str(ROOT / "src"))

from cluster_dns.model.messages import Message

REFERENCE = ROOT / "docs/reference.md"


def _with_table(page: str, heading: str, rows: list[str]) -> str:
    """Replace the rows of the table that has this heading."""
    before, _, rest = page.partition(f"{heading}\n")
    rule, _, rest = rest.partition("\n")
    after = rest.partition("\n\n")[2]
    return "\n".join([before + heading, rule, *rows, *([f"\n{after}"] if after else [""])])


def derived_files() -> dict[Path, str]:
    findings = sorted((each.value for each in Message), key=lambda value: value[0])
    statuses = [f"| {severity} | {text} |" for severity, text in findings]
    return {REFERENCE: _with_table(REFERENCE.read_text(), "| severity | message |", statuses)}


if __name__ == "__main__":
    for path, text in derived_files().items():
        path.write_text(text)
