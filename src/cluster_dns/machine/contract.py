"""No answer changes unless the operator asked for it: compare a target with what serves.

What the options ask for is found by rendering them as they were and as they are, with all else
left as it was. So no option needs a rule of its own here.
"""

from dataclasses import replace

from cluster_dns.dns import checks, served
from cluster_dns.dns.providers import PROVIDERS, inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.machine.step import Context
from cluster_dns.model import facts, images
from cluster_dns.model.facts import Facts
from cluster_dns.model.intent import Intent
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.messages import StatusError
from cluster_dns.model.names import key_of
from cluster_dns.model.observed import Observed, is_running
from cluster_dns.model.record import Inherited, Record, Request, Revision, Rollout
from cluster_dns.model.settings import Options, Settings, with_changes
from cluster_dns.options.settings import settings_of
from cluster_dns.render import server
from cluster_dns.render.server import RevisionInputs


def _config_that_serves(record: Record, observed: Observed) -> Inherited | None:
    if record.active:
        return inherit.config_of(record.active)
    saved = record.predecessor
    theirs = observed.objects.get(key_of(saved.workload)) if saved else None
    return record.inherited if is_running(theirs) or observed.record.options is None else None


class Comparison:
    def __init__(self, record: Record, context: Context, target: Revision) -> None:
        assert record.frontend
        self._record, self._context, self._frontend = record, context, record.frontend
        observed = context.observed
        self._traits = ClusterTraits(
            port=record.frontend.pod_port,
            api_address=observed.api_address,
            is_dual_stack=observed.is_dual_stack,
            provider=target.provider,
            release=images.version(target.version),
        )
        self._serving_config = _config_that_serves(record, observed)
        self._target_config = inherit.config_of(target)
        self.old, self.new = map(self._facts, (self._serving_config, self._target_config))

    def _facts(self, config: Inherited | None) -> Facts:
        return served.read(config, self._context.observed.configmaps, self._traits)

    def check_imports(self) -> None:
        if config := self._target_config:
            config = inherit.with_live_files(config, self._context.observed.configmaps)
            rules = self._context.settings.rules
            PROVIDERS[config.provider].check_imports(config, self._traits.port, rules)

    def unasked_losses(self) -> list[Loss]:
        """A rollout under way was accepted, so what it gives up is not asked about again."""
        incoming = self._record.incoming
        last_config = inherit.config_of(incoming.revision) if incoming else self._serving_config
        last = self._facts(last_config)
        gone = [
            key
            for key in self.old
            if key in last
            if not facts.is_kept(key, self.old, self.new) and not facts.is_kept(key, last, self.new)
        ]
        asked = self._asked_for(last_config) if gone and last_config else set()
        return [facts.describe(key, self.old, self.new) for key in gone if key not in asked]

    def _asked_for(self, last: Inherited) -> set[Loss]:
        record, (intent, settings, observed) = self._record, self._context
        has_revision = record.active or record.incoming
        earlier = settings_of(earlier_options(record, intent) if has_revision else {})
        inherited = observed.record.inherited if has_revision else None
        inputs = RevisionInputs(
            last.provider,
            last.domain or record.domain,
            self._frontend,
            inherited or record.inherited,
        )
        before = self._rendered(earlier, inputs)
        if intent.inheritance_request(record) is Request.FORGET:
            inputs = inputs.but(inherited=None)
        after = self._rendered(replace(settings, releases=earlier.releases), inputs)
        asked = set(facts.differing(before or self._facts(last), after or self.new))
        if settings.corefile == earlier.corefile:  # a stub domain never asks for these
            asked.discard(Loss(LossKind.SERVICE_NAMES))
        if record.domain not in ("", self._target_config and self._target_config.domain):
            asked |= {key for key in self.old if record.domain in f"{key}{self.old[key].values}"}
        return asked

    def _rendered(self, settings: Settings, inputs: RevisionInputs) -> Facts:
        try:
            return self._facts(inherit.config_of(server.render(settings, inputs).revision))
        except StatusError:  # these options need the new release, or the base was unreadable
            return {}

    def rollout_of(self, target: Revision) -> Rollout:
        _, settings, observed = self._context
        rules, kinds = settings.rules, (LossKind.RECORD, LossKind.REWRITE)
        entries = {Loss(kind, name) for name in rules.names - rules.delegated for kind in kinds}
        entries |= {
            Loss(LossKind.ZONE_RECORD, *key)
            for key in rules.other_records
            if key[0] not in rules.delegated
        }
        entries |= {Loss(LossKind.BLOCK, zone) for zone in rules.blocked}
        old = dict(self.old)
        if self._record.domain not in ("", target.domain):  # which a Service's PTR record names
            old.pop(Loss(LossKind.SERVICE_NAMES), None)
        return Rollout(
            target,
            since=int(observed.now),
            checks=checks.choose(old, self.new, entries),
            new_zones=checks.new_zones(self.old, self.new),
        )

    def changes(self) -> list[Loss]:
        """Describe every fact that differs, asked for or not."""
        differing = facts.differing(self.old, self.new) if self.old else ()
        return [facts.describe(key, self.old, self.new) for key in differing]


def earlier_options(record: Record, intent: Intent) -> Options:
    """Return the options behind the last target. An earlier install's do not count as unset."""
    if intent.install is None or intent.install != record.install:
        return {}
    return with_changes(record.options or {}, record.changed_since_target)
