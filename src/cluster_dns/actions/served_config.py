"""What the active revision serves, and where each part of that came from."""

import functools
from typing import Any

from cluster_dns.dns import served
from cluster_dns.dns.providers import inherit
from cluster_dns.dns.providers.base import ClusterTraits
from cluster_dns.model.answers.fact_key import FactKey, FactKind
from cluster_dns.model.answers.facts import NAMED, POD_PARTS, Facts
from cluster_dns.model.findings.messages import Message, StatusError
from cluster_dns.model.objects import images
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.revision import Revision, ServerConfig
from cluster_dns.options.declared import OPTIONS
from cluster_dns.options.settings import readable, settings_of
from cluster_dns.render import server
from cluster_dns.render.server import RevisionInputs


class ServedConfig:
    """The config that serves, read as facts."""

    def __init__(self, observed: Observed) -> None:
        record = self.record = observed.record
        config = record.active and inherit.config_of(record.active)
        if not record.active or not record.service or not config:
            raise StatusError(Message.NOTHING_SERVED())
        self.revision: Revision = record.active
        self.config: ServerConfig = config
        self.service, self.configmaps = record.service, observed.configmaps
        source, accepted = self.revision.source, record.options or {}
        self.inherited = source.inherited
        self._tenants_names = {each.name for each in source.tenants}
        of_pods = {
            k: v for k, v in source.options.items() if k in OPTIONS and OPTIONS[k].affects_revision
        }
        others = {
            k: v for k, v in accepted.items() if k in OPTIONS and not OPTIONS[k].affects_revision
        }
        self.options = readable(of_pods | others)
        self.settings = settings_of(self.options)
        self._traits = ClusterTraits(
            port=self.service.pod_port,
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
            revision.provider,
            revision.domain,
            self.service,
            self.inherited,
            revision.source.tenants,
        )
        try:
            target = server.render(self.settings.replace(**changes), inputs)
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

    @functools.cached_property
    def _set_by(self) -> dict[FactKey, str]:
        alone = {name: {name: self.options[name]} for name in self.options if OPTIONS[name].sets}
        return {
            key: name
            for name, options in alone.items()
            if options[name]
            for key, _ in served.of_rules(
                settings_of(readable(options)).rules, self.revision.domain
            )
            if key.kind in OPTIONS[name].sets
        }

    def _option_of(self, key: FactKey) -> str:
        if key.kind in NAMED and key.subject in self._tenants_names:
            return "the dns-record relation"
        # An alias may be written, and so read back, as another kind of fact.
        aliases = (
            FactKey(FactKind.REWRITE, key.subject),
            FactKey(FactKind.ZONE_RECORD, key.subject, "CNAME"),
        )
        found = [self._set_by.get(each) for each in (key, *(aliases if key.kind in NAMED else ()))]
        found += [
            name for name, rest in self._without_option.items() if rest.get(key) != self.facts[key]
        ]
        return next((f"the option {name}" for name in found if name), "")

    @property
    def base(self) -> str:
        if self.settings.corefile:
            return "the option corefile"
        inherited = self.inherited
        return f"inherited from ConfigMap {inherited.source}" if inherited else "built in"

    def origin(self, key: FactKey) -> str:
        """Say where a fact came from: an option, the inherited config, or the built-in one."""
        if option := self._option_of(key):
            return option
        if key.kind in POD_PARTS:
            return "inherited" if self.inherited else "built in"
        return self.base if key in self._without_live_files else "a ConfigMap that is mounted live"
