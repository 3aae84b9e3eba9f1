"""What the active revision serves, and where each part of that came from."""

import functools
from dataclasses import replace
from typing import Any

from cluster_dns.dns import served
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.model import images
from cluster_dns.model.facts import FORWARDERS, NAMED, OUTSIDE, Facts
from cluster_dns.model.loss import Loss, LossKind
from cluster_dns.model.messages import Message, StatusError
from cluster_dns.model.observed import Observed
from cluster_dns.model.record import Inherited, Revision
from cluster_dns.options.settings import settings_of
from cluster_dns.render import server
from cluster_dns.render.server import RevisionInputs

_POD_PARTS = (LossKind.POD_ANNOTATION, LossKind.POD_LABEL, LossKind.PULL_SECRET, LossKind.VOLUME)


class Serving:
    def __init__(self, observed: Observed) -> None:
        record = self.record = observed.record
        config = record.active and inherit.config_of(record.active)
        if not record.active or not record.frontend or not config:
            raise StatusError(Message.NOTHING_SERVED())
        self.revision: Revision = record.active
        self.config: Inherited = config
        self.frontend, self.configmaps = record.frontend, observed.configmaps
        self.options = record.served_options
        self.settings = settings_of(self.options)
        self._traits = ClusterTraits(
            port=self.frontend.pod_port,
            api_address=observed.api_address,
            is_dual_stack=False,
            provider=self.revision.provider,
            release=images.version(self.revision.version),
        )
        self.facts = served.read(config, self.configmaps, self._traits)

    @functools.cached_property
    def _without_live_files(self) -> Facts:
        return served.read(self.config, {}, self._traits)

    def _rendered_with(self, **changes: Any) -> Facts:
        revision = self.revision
        inputs = RevisionInputs(
            revision.provider, revision.domain, self.frontend, self.record.inherited
        )
        try:
            target = server.render(replace(self.settings, **changes), inputs)
        except StatusError:
            return self.facts
        return served.read(inherit.config_of(target.revision), self.configmaps, self._traits)

    @functools.cached_property
    def _without_option(self) -> dict[str, Facts]:
        settings = self.settings
        found = (
            {"corefile-extra": self._rendered_with(corefile_extra="")}
            if settings.corefile_extra
            else {}
        )
        return found | (
            {"pod-template": self._rendered_with(pod_template={})} if settings.pod_template else {}
        )

    def _option_of(self, key: Loss) -> str:
        rules, name = self.settings.rules, key.subject
        if key.kind in NAMED and name in rules.delegated:
            return "the dns-record relation"
        is_set = {
            "upstreams": key == OUTSIDE and rules.upstreams,
            "stub-domains": key.kind is LossKind.ZONE and name in rules.stubs,
            "blocked-domains": key.kind is LossKind.BLOCK and name in rules.blocked,
            "rewrites": key.kind in NAMED and name in rules.rewrites,
            "records": key.kind in NAMED
            and (name in rules.records or (name, key.detail or "CNAME") in rules.other_records),
            "filter-aaaa": key.kind is LossKind.AAAA_FILTER and rules.filter_aaaa,
            "forward-policy": key.kind is LossKind.FORWARD_POLICY and rules.forward_policy,
        }
        is_set |= {
            name: others.get(key) != self.facts[key]
            for name, others in self._without_option.items()
        }
        return next((f"the option {option}" for option, found in is_set.items() if found), "")

    @property
    def base(self) -> str:
        if self.settings.corefile:
            return "the option corefile"
        inherited = self.record.inherited
        return f"inherited from ConfigMap {inherited.source}" if inherited else "built in"

    def origin(self, key: Loss) -> str:
        if option := self._option_of(key):
            return option
        if key.kind in _POD_PARTS:
            return "inherited" if self.record.inherited else "built in"
        return self.base if key in self._without_live_files else "a ConfigMap that is mounted live"

    def describe(self, key: Loss) -> str:
        values = ", ".join(self.facts[key].values)
        if key.kind in FORWARDERS:
            return f"sent to {values}"
        return f"answered as {values}" if key.kind is LossKind.REWRITE else values
