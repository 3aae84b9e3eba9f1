"""Find the way by which a new pod and the old ones are asked as clients ask, and compare them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_address

from cluster_dns.comparison import compare
from cluster_dns.comparison.asker import Asker
from cluster_dns.comparison.compare import Inputs
from cluster_dns.comparison.sides import Sides
from cluster_dns.dns import clients
from cluster_dns.dns.health_query import HealthQuery
from cluster_dns.dns.questions import Answer, Question
from cluster_dns.model.answers.reasons import Gap, NotChecked
from cluster_dns.model.answers.verdict import Verdict
from cluster_dns.model.findings.messages import StatusError, first_few, shorten
from cluster_dns.model.objects import names
from cluster_dns.model.state.observed import Observed, Pod
from cluster_dns.probing import jobs
from cluster_dns.probing.dependencies import Dependencies
from cluster_dns.probing.pod_access import NO_ROUTE, PodAccess
from cluster_dns.render import relay, short_lived

_MAX_OLD_PODS = 3
_FIRST_PORT, _RELAY_LIFETIME = 5300, 120


class _NoRelayError(Exception):
    pass


@contextlib.contextmanager
def _through_relay(
    dependencies: Dependencies,
    observed: Observed,
    pods: Sequence[Pod],
    asked: dict[Question, Answer],
) -> Iterator[tuple[Asker, list[Question]]]:
    """Run a relay beside the first pod, with a port for each. Yield how to ask them through it.

    It asks over UDP, and from a pod's address. `asked` has what each pod answers without it.
    """
    specs = (each["spec"] for pod in pods if (each := dependencies.cluster.get(pod.key)))
    listeners = {_FIRST_PORT + n: [(each.server, each.port)] for n, each in enumerate(asked)}
    labels = short_lived.unselected(relay.labels_like(pods[0].labels), observed.all("Service"))
    template = relay.template(
        listeners, pods[0].node, relay.program(specs, observed.record), labels
    )
    run = jobs.new_run()
    job = short_lived.job(f"{names.RELAY}-{run}", run, template, _RELAY_LIFETIME)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(jobs.running(dependencies, [job]))
            relays, failure = jobs.wait_for_pods(dependencies, [job])
        except StatusError as error:
            failure = shorten(error.finding.cause, 160)
        if failure:
            raise _NoRelayError(failure)
        asker, address = PodAccess(dependencies, observed, relays).asker, relays[0].addresses[0]
        relayed = {
            q: q._replace(server=address, port=p) for q, p in zip(asked, listeners, strict=True)
        }
        answers = asker.ask((relayed[each] for each in asked if asked[each].resolved), 2, 1.5)
        if any(not each.resolved and each.outcome != "REFUSED" for each in answers.values()):
            raise _NoRelayError("it gets no answer from the DNS pods")
        yield asker, list(relayed.values())


def _with_served_domain(inputs: Inputs, sides: Sides, api_address: str) -> Inputs:
    """Take the old pods' word for the cluster's domain, whatever their config seems to say."""
    question = sides.old[0]._replace(name=ip_address(api_address).reverse_pointer, kind="PTR")
    records = sides.asker.ask([question], 1, 0.3)[question].records
    if served := re.search(r"\bkubernetes\.default\.svc\.(\S+)\.", " ".join(records)):
        inputs.change.old = inputs.change.old._replace(domain=served[1].lower())
    return inputs


def _for_some_clients(lines: list[str], pods: Sequence[Pod]) -> tuple[NotChecked, ...]:
    """Return a gap if a changed rule tells some pods from others, as we ask from only one."""
    if networks := clients.networks_that_divide(lines, (a for pod in pods for a in pod.addresses)):
        cause = f"a rule for {first_few(networks)} changes, which has only some of the pods"
        return (NotChecked(Gap.CLIENTS, cause, "check that rule yourself"),)
    return ()


def run(
    dependencies: Dependencies, observed: Observed, new: Pod, old: Sequence[Pod], inputs: Inputs
) -> Verdict:
    """Compare the new pod's answers with the old ones'."""
    query, change = HealthQuery.of(observed), inputs.change
    pods = [new, *sorted(old, key=lambda pod: bool(observed.answer_error(pod)))[:_MAX_OLD_PODS]]
    access = PodAccess(dependencies, observed, pods)
    asker, questions = access.asker, list(map(query.for_pod, pods))
    asked = asker.ask(questions, 2)
    if not (first := asked[questions[0]]).is_a_reply:
        cure = NO_ROUTE if access.is_refused else "check the way to the pods"
        return Verdict(not_checked=(NotChecked(Gap.ANSWERS, f"{first} for {new.key}", cure),))
    by_client = clients.rules(change.old.facts) or clients.rules(change.new.facts)
    changed_rules = clients.changed_lines(change.old.facts, change.new.facts)
    gaps, is_over_tcp, no_relay = _for_some_clients(changed_rules, pods), not access.is_direct, ""
    with contextlib.ExitStack() as stack:
        # Old pods that are silent to this machine may yet answer their clients.
        if is_over_tcp or by_client or not any(asked[each].is_a_reply for each in questions[1:]):
            try:
                asker, questions = stack.enter_context(
                    _through_relay(dependencies, observed, pods, {q: asked[q] for q in questions})
                )
            except _NoRelayError as error:
                no_relay = str(error) if is_over_tcp else ""
                if changed_rules:
                    gaps = (
                        NotChecked(Gap.CLIENTS, f"no relay could ask ({error})", "correct that"),
                    )
        sides = Sides(asker, questions[0], questions[1:], no_relay)
        try:
            services = dependencies.cluster.some_services()
        except StatusError as error:
            services = ()
            gaps += (NotChecked(Gap.ANSWERS, error.finding.cause, error.finding.remedy.advice),)
        inputs = _with_served_domain(inputs, sides, observed.api_address)
        verdict = compare.compare(inputs, sides, services, dependencies.clock.monotonic)
    return verdict._replace(not_checked=(*verdict.not_checked, *gaps))
