"""The built-in Corefile in front of upstreams that misbehave, on each CoreDNS that the lab has."""

import contextlib
import time

import dns.message
import dns.query
import dns.rcode
import pytest

from cluster_dns.model.findings.messages import Message
from lab.cluster import until
from lab.queries import API_NAME, resolve
from lab.releases import as_numbers
from lab.upstream import ANSWER, REFUSED, SERVFAIL, Behaviour
from support import installers
from support.outside import ZoneResolver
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


@pytest.mark.parametrize("is_new", [False, True], ids=["moved", "created"])
@pytest.mark.parametrize("options", [{}, {"cache-ttl": 5}], ids=["default", "cache-ttl"])
def test_a_healthy_upstreams_new_answer_is_the_first_one_given(serve, upstream, is_new, options):
    text = "$TTL 1\n. SOA a. b. 1 1 1 1 1\n"
    with contextlib.closing(ZoneResolver(text + f"{NAME}. A {ANSWER}" * (not is_new))) as resolver:
        upstream()
        address = serve(options | {"upstreams": str(resolver)})
        assert resolve(address, NAME) == ([] if is_new else [ANSWER])
        resolver.serve(f"{text}{NAME}. A {MOVED}")
        time.sleep(SHORTEST_CACHING + 1)
        assert resolve(address, NAME) == [MOVED]


@pytest.mark.parametrize(
    "fault",
    [Behaviour(error=SERVFAIL), Behaviour(error=REFUSED), Behaviour(down=True)],
    ids=["SERVFAIL", "REFUSED", "dead"],
)
def test_an_expired_name_outlives_its_upstreams_fault(serve, upstream, release, fault):
    if as_numbers(release) < (1, 9, 2):
        pytest.skip("this release cannot ask first, so it serves no stale answer")
    resolver = upstream()
    address = serve()
    let_expire(address, resolver)
    resolver.behaviour = fault
    # Before 1.14.4 CoreDNS first waits out a dead upstream, for longer than one try of a client.
    patience = 5 if as_numbers(release) >= (1, 14, 4) else 10
    for _ in range(3):
        reply = dns.query.udp(dns.message.make_query(NAME, "A"), address, patience)
        assert [str(each[0]) for each in reply.answer] == [ANSWER]
    assert resolver.asked[NAME] <= 1 + 3 * 3
    recovers(address, resolver)


def test_with_no_upstream_outside_names_do_not_exist_and_nothing_leaves(serve, upstream):
    resolver = upstream()
    for provider in ("coredns", "kube-dns"):
        options = {"dns-provider": provider, "upstreams": "none", "records": "a.example 192.0.2.7"}
        address = serve(
            options | {"stub-domains": f"stub.example.com {next(iter(upstream.running))}"}
        )
        assert outcome(address) == dns.rcode.NXDOMAIN
        found = [resolve(address, name) for name in (API_NAME, "a.example", "a.stub.example.com")]
        assert found == [["10.152.183.1"], ["192.0.2.7"], [ANSWER]]
    assert resolver.asked[NAME] == 0


def test_a_tcp_upstream_gets_no_udp(serve, upstream):
    resolver = upstream()
    resolver.datagram_received = lambda *_: None
    assert resolve(serve({"upstreams": f"tcp://{next(iter(upstream.running))}"}), NAME) == [ANSWER]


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
