"""The `plan` action: where the options lead, worked out by the steps that a hook would take."""

import difflib
from dataclasses import replace

import yaml

from cluster_dns.actions.result import Result, as_yaml
from cluster_dns.kube.observe import observe
from cluster_dns.machine import admission, drift, handover, ownership
from cluster_dns.machine.step import Context, Step
from cluster_dns.model import manifests, names, values
from cluster_dns.model.intent import Intent, Request, settings_of
from cluster_dns.model.messages import HeldError, InputError, bad_option, redact
from cluster_dns.model.names import Json, Key, key_of
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Record, Revision, Stage
from cluster_dns.options import text
from cluster_dns.options.text import Node
from cluster_dns.render import objects
from cluster_dns.session import Session
from cluster_dns.templates import FOLDER


def _plain(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: _plain(value) for key, value in node.value.items()}
    return [_plain(item) for item in node.value] if isinstance(node.value, list) else node.value


def _proposed(intent: Intent, typed: str) -> dict[str, str | int | bool]:
    declared = yaml.safe_load((FOLDER.parent / "config.yaml").read_text())["options"]
    options = dict(intent.options)
    try:
        pairs = [] if text.is_blank(typed) else text.pairs(text.clean(typed))
        if len(pairs) == 1 and pairs[0][0] == intent.application:  # a file for `juju config --file`
            pairs = list(text.table(pairs[0][1], *declared).items())
        for key, node in pairs:
            name = values.choice(key, *(name for name in declared if name != "kubeconfig"))
            value = node.value if isinstance(node.value, str) else as_yaml(_plain(node))
            if not value and "default" not in declared[name]:
                options.pop(name, None)
            elif declared[name]["type"] == "boolean":
                options[name] = values.boolean(value)
            else:
                options[name] = (
                    int(value) if value.isdecimal() and declared[name]["type"] == "int" else value
                )
    except InputError as error:
        raise bad_option("options", str(error), error.cure or "use e.g. replicas=3") from None
    return options


def _comparable(manifest: Json | None) -> list[str]:
    if not manifest:
        return []
    if manifest["kind"] == "ConfigMap":
        data = manifest.get("data", {})
        return [
            f"{key}: | {line}" for key in sorted(data) for line in redact(data[key]).splitlines()
        ]
    return as_yaml(drift.last_applied(manifest) or manifest).splitlines()


def _diff(wanted: list[Json], record: Record, observed: Observed) -> str:
    old = {key: live for key, live in observed.objects.items() if manifests.is_ours(live)}
    old.pop(Key("ConfigMap", names.RECORD), None)
    served = observed.record.active.config if observed.record.active else None
    if not served and record.inherited:
        served = observed.objects.get(Key("ConfigMap", record.inherited.source))
    pairs = []
    for manifest in wanted:
        before = old.pop(key_of(manifest), None)
        if not before and served and record.active and manifest is record.active.config:
            before = old.pop(key_of(served), served)  # a config is renamed by each change
        pairs.append((before, manifest))
    lines: list[str] = []
    for before, after in (*pairs, *((live, None) for live in old.values())):
        was, will = (str(key_of(each)) if each else "nothing" for each in (before, after))
        lines += difflib.unified_diff(
            _comparable(before), _comparable(after), was, will, lineterm=""
        )
    return "\n".join(lines)


def _steps(record: Record, target: Revision, observed: Observed) -> list[str]:
    steps, active, before = [], record.active, record.predecessor
    if record.inherited and record.inherited != observed.record.inherited and before:
        steps.append(f"inherit the settings of {key_of(before.workload)}, and keep a copy of it")
    if not observed.service:
        steps.append("create the DNS Service")
    if not active or active.id != target.id:
        if active or observed.endpoints:
            steps.append("start a canary outside the Service, and ask it real questions")
        steps.append(f"start {target}{' beside the old pods' if observed.endpoints else ''}")
        if active:
            steps.append(f"drain and remove {active}")
    if before and before.stage is not Stage.DONE:
        parked = ", ".join(str(key_of(each)) for each in (before.workload, *before.autoscalers))
        steps.append(f"take the old pods out of the Service, then park {parked}")
    return steps


def _under_none(step: Step, context: Context) -> tuple[list[str], str]:
    after = handover.stand_down(step, context)
    withdraws = any(change.takes_away for change in after.changes)
    steps = [*map(str, after.changes), after.report.message]
    return steps, _diff([], step.record, context.observed) if withdraws else ""


def show(session: Session, options: str) -> Result:
    # Paused or not, the plan is what would happen once it is not.
    proposed = _proposed(session.intent, options)
    settings = settings_of(proposed)
    intent = replace(session.intent, options=proposed)
    observed = observe(session.cluster, intent)
    context = Context(intent, settings, observed)
    held = ""
    try:
        step, target = admission.accept(ownership.claim(intent, observed)[0], context)
    except HeldError as error:
        held, confirmed = error.status.message, replace(intent, request=Request.CONFIRM)
        step, target = admission.accept(
            ownership.claim(confirmed, observed)[0], context._replace(intent=confirmed)
        )
    record, lost = step.record, []
    if target:
        lost = [loss for loss in record.waived if loss not in observed.record.waived]
        final = record.but(active=target.revision, incoming=None)
        wanted = objects.render(settings, final, observed)
        steps, diff = _steps(record, target.revision, observed), _diff(wanted, final, observed)
        keep = settings.mode == "ensure-exists"
        repairs = [
            c for m in wanted for c in drift.compare(m, observed.objects.get(key_of(m)), keep)[0]
        ]
        steps = steps or [str(change) for change in repairs]
    else:
        steps, diff = _under_none(step, context)
    earlier = {k: v for k, v in (observed.record.options or {}).items() if v != proposed.get(k)}
    earlier = {k: redact(v) if isinstance(v, str) else v for k, v in earlier.items()}
    return Result(
        {
            "steps": "\n".join(f"{n}. {each}" for n, each in enumerate(steps, 1))
            or "nothing to do",
            "diff": diff,
            "held": held,
            "losses": "\n".join(lost),
            "address": record.address,
            "replaces": as_yaml({intent.application: earlier}) if earlier else "",
        }
    )
