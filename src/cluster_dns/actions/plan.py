"""The `plan` action: where the options lead, found by running the state machine on a copy."""

import difflib
import functools
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from cluster_dns.actions import names_in_use, unmanaged
from cluster_dns.actions.result import Result
from cluster_dns.model.answers.hold import Difference
from cluster_dns.model.findings.messages import HeldError, InputError, StatusError, bad_option
from cluster_dns.model.findings.redaction import redact
from cluster_dns.model.findings.status import (
    CommandFormatter,
    Finding,
    Remedy,
    Severity,
    as_results,
    summarise,
    worst_first,
)
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.option_values import Options, with_changes
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import Mode
from cluster_dns.model.objects import installers, manifests, names
from cluster_dns.model.objects.names import Json, Key, key_of
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Phase
from cluster_dns.model.state.traffic import TrafficObserved
from cluster_dns.observation import summaries
from cluster_dns.options import config_file
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.parsers import text
from cluster_dns.options.settings import settings_of
from cluster_dns.reconciler import driver, simulation
from cluster_dns.reconciler.canary_only import CanaryBackend
from cluster_dns.reconciler.driver import Outcome
from cluster_dns.reconciler.session import Session
from cluster_dns.reconciler.simulation import SimulatedBackend
from cluster_dns.results import AsYaml, ConfigFile, Value, as_text
from cluster_dns.state_machine import nodes, ownership, validation
from cluster_dns.state_machine.answer_checks.config_diff import ConfigDiff
from cluster_dns.state_machine.applying import drift
from cluster_dns.state_machine.decide import decide
from cluster_dns.state_machine.plan import Context, Plan
from cluster_dns.state_machine.repair import paused_by

MAX_LISTED = 30
_CANARY_SECONDS = 80
_SIMULATED_SECONDS = 300


def _proposed(intent: Intent, raw: str) -> Options:
    try:
        pairs = [] if text.is_blank(raw) else text.pairs(text.clean(raw), config_file.DEEPEST)
        if len(pairs) == 1 and pairs[0][0] == intent.application:  # a file of options
            pairs = list(text.mapping(pairs[0][1], *OPTIONS).items())
        return with_changes(intent.options, config_file.changes_in(pairs))
    except InputError as error:
        raise bad_option("options", str(error), error.remedy or "use e.g. replicas=3") from None


def _comparable(manifest: Json | None) -> list[str]:
    if not manifest:
        return []
    if manifest["kind"] == "ConfigMap":
        data = manifest.get("data", {})
        return [
            f"{key}: | {line}" for key in sorted(data) for line in redact(data[key]).splitlines()
        ]
    return as_text(AsYaml([drift.last_applied(manifest) or manifest])).splitlines()


def _our_objects(observed: Observed) -> dict[Key, Json]:
    ours = {key: each for key, each in observed.objects.items() if manifests.is_ours(each)}
    return {key: each for key, each in ours.items() if key.name != names.RECORD}


def _diff(before: Observed, after: Observed) -> str:
    old, new = _our_objects(before), _our_objects(after)
    pairs = {key: (old.get(key), new.get(key)) for key in (*new, *old)}
    # A config is renamed by each change, so it is compared with the one that served.
    active, inherited = before.record.active, after.record.inherited
    source = Key("ConfigMap", inherited.source if inherited else "")
    served = key_of(active.config) if active else source
    if after.record.active and (key := key_of(after.record.active.config)) not in old:
        pairs.pop(served, None)
        pairs[key] = (before.objects.get(served), new.get(key))
    lines: list[str] = []
    for was, will_be in pairs.values():
        old_name, new_name = (str(key_of(each)) if each else "nothing" for each in (was, will_be))
        texts = _comparable(was), _comparable(will_be)
        lines += difflib.unified_diff(*texts, old_name, new_name, lineterm="")
    return "\n".join(lines)


def _describe(plans: list[Plan], last: Outcome, format_command: CommandFormatter) -> str:
    lines = [
        line
        for plan in plans
        for line in (*(entry.why for entry in plan.history), *(str(w.write) for w in plan.writes))
    ]
    level, message = summarise(*last.findings, format_command=format_command)
    if lines or level != "active":
        lines.append(f"end {level}: {message}")
    return "\n".join(f"{n}. {line}" for n, line in enumerate(lines, 1)) or "nothing to do"


def _unpaused(intent: Intent, observed: Observed) -> tuple[Intent, Observed]:
    """Return the inputs as they would be with no pause, which is what a plan shows."""
    if settings_of(intent.options).mode is Mode.PAUSED:
        intent = replace(intent, options=intent.options | {"management-mode": Mode.RECONCILE.value})
    if stored := observed.record_configmap:
        unmarked = stored | {"metadata": stored["metadata"] | {"annotations": {}}}
        observed = observed.replace(objects=observed.objects | {key_of(stored): unmarked})
    return intent, observed


def _without_sampling(observed: Observed) -> Observed:
    """Return the cluster with no sample under way. A plan goes by the names that are stored."""
    record = observed.record.replace(traffic=observed.record.traffic.replace(sampling=None))
    return observed.replace(record=record, traffic=TrafficObserved())


def _hold(intent: Intent, observed: Observed) -> HeldError | None:
    """Return why the options would be held, if they would. Any other objection is raised."""
    try:
        plan, intent = ownership.claim(intent, observed)
        validation.accept(plan, intent, observed)
    except HeldError as error:
        return error
    return None


def _config_diff(intent: Intent, observed: Observed, first: Plan) -> ConfigDiff | None:
    record, context = first.record, Context(intent, first.record.settings, observed)
    return ConfigDiff(record, context, record.incoming.revision) if record.incoming else None


def _advice(intent: Intent, after: Observed, format_command: CommandFormatter) -> str:
    saved = after.record.predecessor
    manager = after.service and installers.may_delete_service(
        after.service, saved.workload if saved else None
    )
    if not manager or settings_of(intent.options).deletion_protection:
        return ""
    remedy = Remedy("set deletion-protection=true", {"deletion-protection": True})
    cause = f"{manager} deletes the DNS Service when its DNS is turned off"
    return f"{cause}; {remedy.format(format_command)}"


def _listed(losses: Sequence[Difference]) -> str:
    more = [f"and {len(losses) - MAX_LISTED:,} more"] if len(losses) > MAX_LISTED else []
    return "\n".join([*map(str, losses[:MAX_LISTED]), *more])


def _about(sections: dict[str, str]) -> str:
    return "\n".join(
        f"{heading}:\n{textwrap.indent(body, '  ')}" if body else f"{heading}: none"
        for heading, body in sections.items()
    )


def _try_canary(
    session: Session, intent: Intent, observed: Observed
) -> tuple[str, list[Difference], str]:
    """Return how it went, the answers that would be lost, and why the change would not be made."""
    if not observed.service:
        return "not run, as there is no DNS to compare with", [], ""
    backend = CanaryBackend(session.dependencies, observed.record)
    try:
        for outcome in driver.run(intent, backend, _CANARY_SECONDS):
            session.show_progress("trying a canary")
            record = outcome.plan.record if outcome.plan else observed.record
            has_passed = not record.incoming or record.incoming.canary_passed
            if (
                outcome.plan
                and not outcome.plan.is_read_only
                and (has_passed or record.phase is Phase.FAILED)
            ):
                break
    finally:
        backend.clean_up()
    worst = next(
        each for each in worst_first(outcome.findings) if each.severity is not Severity.DEGRADED
    )
    if not record.incoming and outcome.plan and not outcome.plan.is_read_only:
        return "not needed, as no pod would be replaced", [], ""
    if record.incoming and record.incoming.canary_passed:
        return "passed, by readiness alone" if record.revisions.was_uncompared else "passed", [], ""
    return "failed", list(record.hold.from_answers), _why(worst, session, intent)


def _why(finding: Finding, session: Session, intent: Intent) -> str:
    """Word a finding. Until these options are applied, a confirmation would be of other ones."""
    stored = session.last_observed.record.options if session.last_observed else None
    if "confirm=true" in finding.remedy.otherwise and stored not in (None, intent.options):
        otherwise = f"apply these options first, and then {finding.remedy.otherwise}"
        finding = finding._replace(remedy=finding.remedy._replace(otherwise=otherwise))
    return finding.format(session.format_command)


def _node_counter(session: Session) -> simulation.NodeCounter:
    """Return a function that counts a DaemonSet's nodes, and reads them only when called."""
    read = functools.cache(lambda: list(map(summaries.node, session.cluster.iterate("Node"))))
    return lambda spec: sum(nodes.gets_daemon(node, spec) for node in read())


def show(session: Session, options: str, canary: bool = False) -> Result:
    proposed = _proposed(session.intent, options)
    intent, format_command = replace(session.intent, options=proposed), session.format_command
    observed = session.observe(intent)
    if canary and (pause := paused_by(intent, observed) or paused_by(session.intent, observed)):
        return Result(
            {}, f"no canary is started, as the charm is paused by {pause}; unpause it first"
        )
    intent, observed = _unpaused(intent, _without_sampling(observed))
    if blocking_error := intent.blocking_error or observed.blocking_error:
        raise StatusError(blocking_error)
    lost, held = list[Difference](), ""
    if hold := _hold(intent, observed):
        lost, held = list(hold.reasons), _why(hold.finding, session, intent)
        intent = replace(intent, request=Request.CONFIRM)
        as_shown = observed.record.replace(hold=observed.record.hold.with_text(lost))
        observed = observed.replace(record=as_shown)
    tried: dict[str, Value] = {}
    if canary:
        tried["canary"], lost, held = (
            ("not run, as the change is held", lost, held)
            if held
            else _try_canary(session, intent, observed)
        )
    simulation = SimulatedBackend(observed, _node_counter(session))
    *_, last = driver.run(replace(intent, has_watcher=False), simulation, _SIMULATED_SECONDS)
    future, first = simulation.observed, decide(intent, observed)
    if not canary and (answered := future.record.hold.from_answers):  # as its canary showed
        lost, held = (
            [*lost, *answered],
            held or _why(worst_first(last.findings)[0], session, intent),
        )
    lost_keys = {loss.key for loss in lost}
    diff = _config_diff(intent, observed, first)
    changes = diff.changes() if diff else []
    in_use = names_in_use.describe(first.record, diff.change, observed.now) if diff else ""
    answers = _listed([change for change in changes if change.key not in lost_keys])
    earlier = {k: v for k, v in (observed.record.options or {}).items() if v != proposed.get(k)}
    described, advice = (
        _describe(simulation.plans, last, format_command),
        _advice(intent, future, format_command),
    )
    sections, takeover = {}, {}
    if observed.record.options is None and first.record.predecessor:
        takeover = unmanaged.summary(session, observed, first.record)
        sections = {"Inherited": takeover["inherited"], "Wrong with it now": takeover["problems"]}
    sections |= {"Answers that change": answers, "Losses": _listed(lost), "Steps": described}
    return Result(
        {
            # Juju sorts the results by name, which puts this one first.
            "about": _about(sections | ({"Advice": advice} if advice else {})),
            "advice": advice,
            "answers": answers,
            "names-in-use": in_use,
            "steps": described,
            "diff": _diff(observed, future),
            "held": held,
            "losses": "\n".join(map(str, lost)),
            "address": first.record.address,
            "replaces": ConfigFile(intent.application, earlier),
            "status": summarise(*last.findings).level,
            "codes": as_results(last.findings, format_command)["codes"],
            **takeover,
            **tried,
        },
        held if canary else "",
    )
