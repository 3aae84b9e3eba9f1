"""No answer changes unless the operator asked for it: compare a target with what serves.

What the options ask for is found by rendering them as they were and as they are, with all else
left as it was. So no option needs a rule of its own here.
"""

import functools
import re
from collections.abc import Iterable, Sequence

from cluster_dns.dns import served
from cluster_dns.dns.comparison import checks, real_names
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.dns.providers.coredns import FILES
from cluster_dns.model.answers import facts
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import Facts
from cluster_dns.model.answers.hold import Check, Difference
from cluster_dns.model.answers.rules import Rules
from cluster_dns.model.findings.messages import StatusError, bad_option
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.request import Request
from cluster_dns.model.inputs.settings import Settings
from cluster_dns.model.objects import images
from cluster_dns.model.objects.names import Json, key_of
from cluster_dns.model.state.observed import Observed, is_running
from cluster_dns.model.state.record import Record, Rollout
from cluster_dns.model.state.revision import Revision, ServerConfig, Source
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.render import server
from cluster_dns.render.server import RevisionInputs
from cluster_dns.state_machine.plan import Context
from cluster_dns.traffic import names_in_use


def _config_that_serves(record: Record, observed: Observed) -> ServerConfig | None:
    if record.active:
        return inherit.config_of(record.active)
    saved = record.predecessor
    live = observed.objects.get(key_of(saved.workload)) if saved else None
    return record.inherited if is_running(live) or observed.record.options is None else None


class ConfigDiff:
    """What serves and what a target would serve, each read as facts."""

    def __init__(self, record: Record, context: Context, target: Revision) -> None:
        assert record.service
        self._record, self._context, self._service = record, context, record.service
        self._target, self._settings = target, settings_of(readable(target.source.options))
        observed = context.observed
        self._traits = ClusterTraits(
            port=record.service.pod_port,
            api_address=observed.api_address,
            is_dual_stack=observed.is_dual_stack,
            provider=target.provider,
            release=images.version(target.version),
        )
        self._serving_config = _config_that_serves(record, observed)
        self._target_config = inherit.config_of(target)
        incoming = record.incoming
        self._last_config = (
            inherit.config_of(incoming.revision) if incoming else self._serving_config
        )
        self.old, self.new = map(self._facts, (self._serving_config, self._target_config))

    def _facts(self, config: ServerConfig | None) -> Facts:
        return served.read(config, self._context.observed.configmaps, self._traits)

    def check_imports(self) -> None:
        if config := self._target_config:
            config = inherit.with_live_files(config, self._context.observed.configmaps)
            PROVIDERS[config.provider].check_imports(
                config, self._traits.port, self._settings.rules
            )

    @functools.cached_property
    def last(self) -> Facts:
        """The facts of the last accepted target."""
        return self._facts(self._last_config)

    def unasked_losses(self) -> list[Difference]:
        """Return what the target loses that the options do not ask to change.

        A rollout under way was accepted, so what it gives up is not asked about again.
        """
        gone = [
            key
            for key in self.old
            if key in self.last
            if not any(facts.is_kept(key, each, self.new) for each in (self.old, self.last))
        ]
        asked = self._asked_for(self._last_config) if gone and self._last_config else set()
        return [facts.describe(key, self.old, self.new) for key in gone if key not in asked]

    def frozen_files(self) -> list[Difference]:
        """Return the live files that a new `corefile` no longer reads, such as an exported one."""
        last, target, latest = self._last_config, self._target_config, self._record.latest
        was_set = latest and latest.source.options.get("corefile")
        if not last or not target or was_set or not self._settings.corefile:
            return []
        gone = inherit.live_paths(last) - inherit.live_paths(target)
        return [Difference(FactKey(FactKind.LIVE_FILE, path)) for path in sorted(gone)]

    def brought_back(self, undone: Revision) -> list[Difference]:
        """Return what the target shares with a revision that was rolled back, and was undone."""
        bad = self._facts(inherit.config_of(undone))
        still_differing = set(facts.differing(bad, self.new))
        keys = (key for key in facts.differing(self.last, bad) if key not in still_differing)
        return [facts.describe(key, self.last, self.new) for key in keys]

    def still_to_pass(self, failed: Sequence[Difference]) -> list[Difference]:
        """Return the failed checks that this target does nothing about."""
        asked = [each.check for each in failed if each.check]
        standing = checks.untouched(asked, self.last, self.new) if failed else []
        return [each for each in failed if each.check in standing]

    def _asked_for(self, last: ServerConfig) -> set[FactKey]:
        """Return the facts that the change of options is about."""
        record, intent, settings = self._record, self._context.intent, self._settings
        source = earlier_source(record, intent)
        inherited = record.latest.source.inherited if record.latest else None
        domain = last.domain or record.revisions.domain
        inputs = RevisionInputs(last.provider, domain, self._service, inherited or record.inherited)
        options = readable(source.options)
        earlier = settings_of(options)
        # Where they no longer parse, what they made is all that is known of them.
        is_whole = options == source.options
        before = (
            self._rendered(
                earlier,
                inputs.replace(tenants=source.tenants, service_addresses=source.service_addresses),
            )
            if is_whole
            else {}
        )
        if intent.inheritance_request(record) is Request.FORGET:
            inputs = inputs.replace(inherited=None)
        now = self._target.source
        inputs = inputs.replace(tenants=now.tenants, service_addresses=now.service_addresses)
        after = self._rendered(settings.replace(releases=earlier.releases), inputs)
        asked = set(facts.differing(before or self.last, after or self.new))
        if settings.corefile == earlier.corefile:  # a stub domain never asks for these
            asked.discard(FactKey(FactKind.SERVICE_NAMES))
        return asked | self._moving_with_domain()

    def _moving_with_domain(self) -> set[FactKey]:
        """Return the facts that the target has too, with the new domain in place of the old."""
        was, now = self._record.revisions.domain, self._target.domain
        if was in ("", now):
            return set()
        moved = functools.partial(re.compile(rf"(?<![\w-]){re.escape(was)}(?![\w-])").sub, now)
        return {
            key
            for key, fact in self.old.items()
            if (twin := self.new.get(FactKey(key.kind, moved(key.subject), moved(key.detail))))
            if {*map(moved, fact.values)} <= {*twin.values}
        }

    def _rendered(self, settings: Settings, inputs: RevisionInputs) -> Facts:
        try:
            return self._facts(inherit.config_of(server.render(settings, inputs).revision))
        except StatusError:  # these options need the new release, or the base was unreadable
            return {}

    @functools.cached_property
    def change(self) -> real_names.ConfigChange:
        old = self._serving_config
        return real_names.ConfigChange(
            self.old, self.new, bool(old and old.provider != self._target.provider)
        )

    def of_services(self, services: Iterable[Json]) -> list[Check]:
        is_same_domain = self.old and self._record.revisions.domain == self._target.domain
        return (
            [*real_names.of_services(self.change, services, self._target.domain)]
            if is_same_domain
            else []
        )

    def check_files(self) -> None:
        """Raise if a file is gone that the Corefile still names.

        CoreDNS starts without a zone file or a hosts file, and then loses their names.
        """
        earlier = (
            settings_of(readable(self._record.latest.source.options)).files
            if self._record.latest
            else {}
        )
        gone = dict.fromkeys(earlier.keys() - self._settings.files.keys(), "")
        if gone and self._target.provider == "coredns":
            inputs = RevisionInputs(
                "coredns", self._target.domain, self._service, self._record.inherited
            )
            settings = self._settings.replace(files=self._settings.files | gone, rules=Rules())
            words = " ".join(
                server.render(settings, inputs).revision.config["data"].values()
            ).split()
            for name in (name for name in gone if f"{FILES}/{name}" in words):
                raise bad_option(
                    "files",
                    f"{name} is gone, but the Corefile names it",
                    "put it back, or take that out",
                )

    def rollout_of(self, target: Revision) -> Rollout:
        """Return a new rollout of the target, with the checks for its canary."""
        rules, kinds = self._settings.rules, (FactKind.RECORD, FactKind.REWRITE)
        entries = {FactKey(kind, name) for name in rules.names for kind in kinds}
        entries |= {FactKey(FactKind.ZONE_RECORD, *key) for key in rules.other_records}
        entries |= {FactKey(FactKind.BLOCK, zone) for zone in rules.blocked}
        old = dict(self.old)
        if self._record.revisions.domain not in ("", target.domain):
            old.pop(FactKey(FactKind.SERVICE_NAMES), None)  # a Service's PTR record has the domain
        record, runtime = self._record, self._context.settings
        earlier = (
            settings_of(readable(record.active.source.options)).rules if record.active else rules
        )
        kept = {name: to for name, to in rules.rewrites.items() if earlier.rewrites.get(name) == to}
        watched = () if record.rollback else record.forwarders.zones
        # A rollback is not held by a name that only the change which it undoes has required.
        then = self._settings.required_names if record.rollback else runtime.required_names
        chosen = (
            *checks.choose(old, self.new, entries),
            *real_names.around(self.change, target.domain, kept),
            *checks.of_required_names(r for r in runtime.required_names if r in then),
            *checks.of_stale_answers(old, self.new, watched),
        )
        return Rollout(
            target,
            since=int(self._context.observed.now),
            checks=tuple(dict.fromkeys(chosen)),
            new_zones=checks.new_zones(self.old, self.new),
            is_risky=names_in_use.is_risky(self.change) and not self._is_accepted_as_it_is(),
        )

    def _is_accepted_as_it_is(self) -> bool:
        """Say whether this is a rollback, or a change whose losses have just been confirmed."""
        intent, was_held = self._context.intent, self._context.observed.record.hold.from_text
        return bool(self._record.rollback or (was_held and intent.request is Request.CONFIRM))

    def changes(self) -> list[Difference]:
        """Describe every fact that differs, asked for or not."""
        differing = facts.differing(self.old, self.new) if self.old else ()
        return [facts.describe(key, self.old, self.new) for key in differing]


def earlier_source(record: Record, intent: Intent) -> Source:
    """Return what made the last target. What an earlier install had set does not count as unset."""
    is_same_install = intent.install is not None and intent.install == record.ownership.install
    return record.latest.source if record.latest and is_same_install else Source()
