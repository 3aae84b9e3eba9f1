"""The built-in Corefile in front of upstreams that misbehave, on each CoreDNS that the lab has."""

import time

import dns.message
import dns.query
import pytest

from cluster_dns.model.messages import Message
from lab.cluster import until
from lab.queries import API_NAME, resolve
from lab.releases import as_numbers
from lab.upstream import ANSWER, REFUSED, SERVFAIL, Behaviour
from support import installers
from support.rendering import target

NAME, MOVED = "name.example.com", "192.0.2.2"
SHORTEST_CACHING = 5  # CoreDNS keeps any answer this long
errors = pytest.mark.parametrize("error", [SERVFAIL, REFUSED], ids=["SERVFAIL", "REFUSED"])


def outcome(address, tcp=False):
    """Wait for longer than CoreDNS tries its upstreams."""
    send = dns.query.tcp if tcp else dns.query.udp
    return send(dns.message.make_query(NAME, "A"), address, timeout=20).rcode()


def let_expire(address, resolver):
    resolver.behaviour = Behaviour(ttl=1)
    assert resolve(address, NAME) == [ANSWER]
    time.sleep(SHORTEST_CACHING + 1)


def recovers(address, resolver):
    resolver.answer, resolver.behaviour = MOVED, Behaviour()
    until(lambda: resolve(address, NAME) == [MOVED], "the new address", timeout=30)


@errors
@pytest.mark.parametrize("count", [1, 2])
def test_a_name_that_fails_is_asked_at_most_once_of_each_upstream(serve, upstream, error, count):
    resolvers = [upstream() for _ in range(count)]
    for resolver in resolvers:
        resolver.behaviour = Behaviour(error=error)
    address = serve()
    assert outcome(address) == error
    assert max(resolver.asked[NAME] for resolver in resolvers) == 1
    for resolver in resolvers:
        resolver.answer, resolver.behaviour = MOVED, Behaviour()
    recovers(address, resolvers[0])


@errors
def test_one_failing_upstream_is_passed_over_where_that_is_safe(serve, upstream, release, error):
    if as_numbers(release) < (1, 14, 7):
        pytest.skip("`failover` is missing or unsafe on this release")
    failing, _ = upstream(), upstream()
    failing.behaviour = Behaviour(error=error)
    address = serve()
    assert all(resolve(address, f"n{number}.example.com") for number in range(40))
    assert failing.asked.keys() & {f"n{number}.example.com" for number in range(40)}


@pytest.mark.parametrize(
    "fault",
    [
        Behaviour(error=SERVFAIL),
        Behaviour(error=REFUSED),
        Behaviour(down=True),
        Behaviour(delay=1, ttl=1),
    ],
    ids=["SERVFAIL", "REFUSED", "dead", "slow"],
)
def test_an_expired_name_outlives_its_upstreams_fault(serve, upstream, release, fault):
    resolver = upstream()
    address = serve()
    let_expire(address, resolver)
    resolver.behaviour, found = fault, []
    for _ in range(5):
        found.append(resolve(address, NAME))
        time.sleep(0.2)  # so that the refresh behind each query has its answer
    # Before 1.9.4 nothing keeps a SERVFAIL out of the cache.
    always = as_numbers(release) >= (1, 9, 4) or fault.error != SERVFAIL
    assert found[: 5 if always else 1] == [[ANSWER]] * (5 if always else 1)
    assert resolver.asked[NAME] <= 1 + 5 * 3
    recovers(address, resolver)


def test_a_slow_upstream_is_waited_for(serve, upstream):
    resolver = upstream()
    address = serve()
    resolver.behaviour = Behaviour(delay=1)
    assert resolve(address, NAME) == [ANSWER]
    assert resolver.asked[NAME] <= 2


def test_a_dead_upstream_fails_outside_names_only_and_is_not_flooded(serve, upstream):
    resolver = upstream()
    address = serve()
    resolver.behaviour = Behaviour(down=True)
    assert outcome(address) == SERVFAIL
    assert resolver.asked[NAME] <= 3
    assert resolve(address, API_NAME) == ["10.152.183.1"]
    recovers(address, resolver)


def test_a_name_moves_behind_an_upstream_that_takes_only_udp(serve, upstream):
    resolver = upstream(takes_tcp=False)
    address = serve()
    assert resolve(address, "other.example.com", tcp=True) == [ANSWER]
    let_expire(address, resolver)
    recovers(address, resolver)
    assert resolver.asked[NAME] <= 5


def test_a_truncated_answer_is_fetched_over_tcp(serve, upstream):
    resolver = upstream()
    resolver.behaviour = Behaviour(ttl=1, truncates=True)
    address = serve()
    assert resolve(address, NAME) == [ANSWER]
    assert resolver.asked[NAME] == 2
    resolver.answer = MOVED
    until(lambda: resolve(address, NAME) == [MOVED], "the new address", timeout=30)


def test_an_upstream_that_truncates_and_refuses_tcp_gives_servfail(serve, upstream, release):
    resolver = upstream(takes_tcp=False)
    resolver.behaviour = Behaviour(truncates=True)
    address = serve()
    assert outcome(address) == SERVFAIL
    if as_numbers(release) >= (1, 13, 2):  # earlier ones retry a refused connection for 5 s
        assert resolver.asked[NAME] <= 15
    recovers(address, resolver)


def test_the_warning_about_failover_is_given_exactly_where_it_floods(serve, upstream, release):
    forward = "forward . /etc/resolv.conf"
    options = {
        "corefile": installers.corefile().replace(forward, f"{forward} {{\nfailover SERVFAIL\n}}")
    }
    resolver = upstream()
    resolver.behaviour = Behaviour(error=SERVFAIL)
    assert outcome(serve(options)) == SERVFAIL
    warned = Message.FAILOVER_FLOODS() in target(options | {"coredns-image": release}).hazards
    assert warned == (resolver.asked[NAME] > 100)
