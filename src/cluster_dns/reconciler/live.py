"""The real cluster, as the backend of a reconcile pass."""

import math

from cluster_dns.model.answers.verdict import Verdict
from cluster_dns.model.inputs.intent import Intent
from cluster_dns.model.inputs.settings import RuntimeSettings
from cluster_dns.model.state.observed import Observed
from cluster_dns.model.state.record import Record
from cluster_dns.model.state.traffic import SampleRequest
from cluster_dns.observation import for_change, for_repair
from cluster_dns.options.settings import requested_settings
from cluster_dns.probing import probes
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.reconciler.writer import Writer
from cluster_dns.state_machine import components
from cluster_dns.state_machine.plan import ComparisonRequest

_SAMPLE_AT_ONCE = 3  # seconds, so that no hook is long
_VERDICT_LASTS = 15


class LiveBackend(Writer):
    def __init__(self, dependencies: Dependencies) -> None:
        super().__init__(dependencies)
        self.clock = dependencies.clock
        self._earlier: Observed | None = None  # whose slow findings are not looked for again
        self._verdict: Verdict | None = None
        self._verdict_at, self._silent_zones = 0.0, frozenset[str]()

    def observe_for_repair(self, intent: Intent, unsaved: Record | None = None) -> Observed:
        observed = for_repair.observe(self._cluster, intent, self._earlier, unsaved)
        self.saved_record = observed.record if observed.record_configmap else None
        return observed.replace(refused=self.refused, failing=self.failing)

    def observe_for_change(self, intent: Intent, observed: Observed) -> Observed:
        dependencies = self._dependencies
        earlier = self._earlier
        settings = _settings(intent, observed)
        if intent.blocking_error:  # no change is considered, but real queries confirm a repair
            observed = for_change.with_answers(
                dependencies, intent.unit, observed, settings.domain, earlier
            )
        else:
            kinds = components.kinds_in_use(observed.record, observed.objects)
            observed = for_change.observe(dependencies, intent, observed, settings, kinds, earlier)
        if self._verdict and self.clock.monotonic() < self._verdict_at + _VERDICT_LASTS:
            observed = observed.replace(verdict=self._verdict)
        self._earlier = observed
        return observed

    def measure(self, wanted: SampleRequest | ComparisonRequest, observed: Observed) -> Observed:
        from cluster_dns.probing import comparing, sampler  # which an idle hook has no use for

        dependencies = self._dependencies
        dependencies.lease.acquire()  # as a relay may be started
        if isinstance(wanted, SampleRequest):
            sampling = observed.record.traffic.sampling
            sampled = sampler.go_on(dependencies, observed, wanted, sampling, _SAMPLE_AT_ONCE)
            self._silent_zones |= sampled.silent_zones
            return observed.replace(sampled=sampled, now=self._cluster.now())
        inputs = wanted.inputs()._replace(silent_zones=self._silent_zones)
        verdict = comparing.run(dependencies, observed, wanted.new, wanted.old, inputs)
        self._verdict, self._verdict_at = (
            verdict._replace(request=wanted.id),
            self.clock.monotonic(),
        )
        return observed.replace(verdict=self._verdict, now=self._cluster.now())

    def ask_through_service(self, intent: Intent, observed: Observed, is_at_rest: bool) -> Observed:
        settings = _settings(intent, observed)
        observed = probes.ask_service(self._dependencies, observed, settings.domain)
        if is_at_rest:
            observed = for_change.with_forwarders(self._dependencies, observed, settings)
        self._earlier = observed
        return observed

    def wait(self, observed: Observed, seconds: float) -> None:
        if observed.endpoints_lag and "EndpointSlice" not in observed.unreadable:
            self._cluster.wait_for_change("EndpointSlice", 1)
        else:
            self._cluster.wait_for_change("Pod", math.ceil(seconds))


def _settings(intent: Intent, observed: Observed) -> RuntimeSettings:
    stored = observed.record.settings
    return stored if intent.blocking_error else requested_settings(intent.options, stored)
