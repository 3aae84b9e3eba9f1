"""The `check` command: all that is wrong with the options, as far as no cluster is needed."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cluster_dns.cli.given_options import GivenOptions, as_status
from cluster_dns.cli.output import Exit, Reply
from cluster_dns.dns.corefile import spelling, syntax
from cluster_dns.dns.corefile.editing import extra
from cluster_dns.dns.corefile.servers import Servers
from cluster_dns.model.findings.messages import InputError, Message, StatusError, bad_option
from cluster_dns.model.findings.status import Finding
from cluster_dns.model.inputs.option_values import Options, with_changes
from cluster_dns.model.inputs.settings import Settings
from cluster_dns.model.objects import images
from cluster_dns.model.objects.names import DEFAULT_DOMAIN
from cluster_dns.options import config_file, own_domain
from cluster_dns.options.settings import settings_of

APPLICATION = "cluster-dns"
# Only with one of these can rendering find more, and it takes as long as all the rest.
_SHAPE_THE_POD = ("corefile", "corefile-extra", "pod-template", "coredns-image", "upstream-ca")


@dataclass
class _Check:
    given: GivenOptions
    options: Options = field(default_factory=config_file.defaults)
    lines: dict[str, tuple[str, int]] = field(default_factory=dict)  # each option's file and line
    problems: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def placed(self, finding: Finding) -> tuple[int, str]:
        """Return the finding with its line in the file, where it has one in an option's value."""
        if not (bad := finding.bad_value) or bad.option not in self.lines:
            return 0, finding.format()
        file, line = self.lines[bad.option]
        is_block = re.search(
            r"\|[-+0-9]*\s*(#.*)?$", self.given.contents[file].split("\n")[line - 1]
        )
        line += bad.line if is_block else 0
        cause = f"{file}: line {line}: {bad.option}: {bad.problem}"
        return line, finding._replace(cause=cause).format()

    def refuse(self, error: StatusError) -> bool:
        """Note a problem, and leave its option out. Say whether that changes anything."""
        self.problems.append(self.placed(error.finding))
        bad = error.finding.bad_value
        return bool(bad and self.options.pop(bad.option, None))

    def read_file(self, file: str) -> None:
        try:
            entries = config_file.entries(self.given.contents[file], APPLICATION)
        except InputError as error:
            raise as_status(file, error) from None
        seen = set()
        for key, node in entries:
            try:
                if (name := config_file.option_named(key)) in seen:
                    raise InputError(f"{name} is given twice", remedy="keep one")
                seen.add(name)
                changes = config_file.changes_in([(key, node)])
                self.options = config_file.merged(self.options, changes)
                self.lines[name] = file, node.line
                if self.options.get(name) != changes.get(name):  # merged, so it has no one line
                    del self.lines[name]
            except InputError as error:
                error.line = node.line
                self.problems.append((node.line, str(as_status(file, error))))

    def check_corefiles(self, settings: Settings) -> None:
        for option in ("corefile", "corefile-extra"):
            self._check_words(option, settings)

    def _check_words(self, option: str, settings: Settings) -> None:
        """Check a Corefile's words. One that is like no known word may be a vendor's plugin."""
        try:
            if option == "corefile":
                directives, blocks = list[syntax.Entry](), Servers(settings.corefile, 53).blocks
            else:
                directives, blocks = extra.split(settings.corefile_extra, settings.files)
        except InputError as error:
            self.refuse(as_status(option, error))
            return
        image = settings.releases["coredns"]
        is_upstreams = image == images.PINNED or images.version(image) or images.is_upstreams(image)
        for line, what, nearest in spelling.unknown_words(
            [*directives, *(each for block in blocks for each in block.children)]
        ):
            remedy = f"use `{nearest}`" if nearest else "it needs an image that is built with it"
            finding = bad_option(option, f"CoreDNS has no {what}", remedy, line).finding
            if is_upstreams or (nearest and not image):
                self.problems.append(self.placed(finding))
            else:
                self.notes.append(self.placed(finding)[1])


def _port_and_domain(settings: Settings) -> tuple[int, str]:
    """Return what the options suggest of the cluster that they are for."""
    port = re.search(r"^(?:dns://)?\.:([0-9]{1,5})\b", settings.corefile, re.M)
    number, domains = int(port[1]) if port else 53, []
    with contextlib.suppress(InputError):
        domains = [each for each in Servers(settings.corefile, number).domains() if "{" not in each]
    return number, settings.domain or next(iter(domains), DEFAULT_DOMAIN)


def _rendered(settings: Settings, check: _Check) -> Iterator[Finding]:
    """Render the options for an empty cluster, and yield what would be lost."""
    from cluster_dns.model.objects.services import STOCK
    from cluster_dns.render import server

    port, domain = _port_and_domain(settings)
    provider = "kube-dns" if settings.provider == "kube-dns" else "coredns"
    addresses = {f"{key.namespace}/{key.name}": "192.0.2.53" for key in settings.resolver_services}
    inputs = server.RevisionInputs(
        provider, domain, STOCK.replace(pod_port=port), service_addresses=addresses
    )
    target = server.render(settings, inputs)
    check.notes += [each.format() for each in target.hazards if each not in settings.notes]
    check.notes += [f"left out of the Corefile: {each}" for each in target.omitted]
    option = "dns-provider" if provider == "kube-dns" else "coredns-image"
    for loss in target.lost:
        problem = f"{provider} {target.revision.version} cannot serve {loss}"
        yield bad_option(option, problem, "change one of them").finding


def _check_conflicts(check: _Check, settings: Settings) -> None:
    own_domain.check(_port_and_domain(settings)[1], settings)
    if settings.provider == "kube-dns" or any(map(check.options.get, _SHAPE_THE_POD)):
        check.problems += map(check.placed, _rendered(settings, check))
    check.notes += [each.format() for each in settings.notes]


def _leaving_out_the_refused(check: _Check, step: Callable[[Settings], None]) -> None:
    """Repeat the step without each option that it refuses, so that one run finds them all."""
    while True:
        try:
            return step(settings_of(check.options))
        except StatusError as error:
            if not check.refuse(error):
                return None


def run(given: GivenOptions) -> Reply:
    if not given:
        raise bad_option(
            "check", "there is nothing to check", "give --config FILE, --set or -f FILE"
        )
    check = _Check(given)
    for file in given.files:
        check.read_file(file)
    check.options = with_changes(check.options, given.changes)
    check.lines = {name: line for name, line in check.lines.items() if name not in given.changes}
    _leaving_out_the_refused(check, check.check_corefiles)
    _leaving_out_the_refused(check, functools.partial(_check_conflicts, check))
    problems = "\n".join(dict.fromkeys(text for _, text in sorted(check.problems)))
    notes = {"notes": "\n".join(check.notes)}
    if problems:
        return Reply({"codes": Message.INVALID_OPTION.code, **notes}, problems, Exit.PROBLEM)
    return Reply({"message": "the options are valid; `plan` tries them on a cluster", **notes})
