"""What the charm has found, for tests to assert on by code."""

from typing import NamedTuple

from cluster_dns.model.findings.status import as_results


class Findings(str):
    """The text of the result `findings`, with the code of each line."""

    @classmethod
    def of(cls, results):
        findings = cls(results.get("findings", "").rstrip("\n"))
        findings.codes = results.get("codes", "").split(",")
        return findings

    def has(self, code, *values):
        """Say whether there is a finding with this code that names all these values."""
        lines = (
            line for each, line in zip(self.codes, self.split("\n"), strict=True) if each == code
        )
        return any(all(value in line for value in values) for line in lines)


class _Shown(NamedTuple):
    level: str
    message: str


class Status(_Shown):
    """A unit's status, with the findings that it was made from."""

    @classmethod
    def of(cls, results):
        status = cls(results["status"], results["message"])
        status.findings = Findings.of(results)
        return status

    def has(self, code, *values):
        return self.findings.has(code, *values)

    def leads_with(self, code, *values):
        """Say whether this is the worst finding, and the short status names all these values."""
        return self.findings.codes[0] == code and all(value in self.message for value in values)

    def only_serves(self, pods=None):
        """Say whether all pods serve, and there is nothing else to tell."""
        return self.findings.codes == ["Serving"] and (
            not pods or f" {pods}/{pods} " in self.message
        )

    @property
    def is_down(self):
        return self.findings.startswith("down: ")


def status_of(session, findings):
    level, message = session.status(findings)
    results = as_results(findings, session.format_command)
    return Status.of({"status": level, "message": message, **results})
