"""The options that say what DNS answers, as real pods serve them."""

import contextlib
import ssl

import pytest
import trustme

from cluster_dns.dns.providers import inherit
from lab import releases
from lab.cluster import until
from lab.queries import API_NAME, ask, resolve
from lab.upstream import ANSWER, Resolver
from support import installers
from support.rendering import inherited_from


@pytest.fixture
def resolver(upstream):
    upstream()
    with contextlib.ExitStack() as started:

        def start(answer, *zones, tls=None):
            each = Resolver("10.1.0.1", answer=answer, zones=zones, tls=tls)
            return f"10.1.0.1:{started.enter_context(contextlib.closing(each)).port}"

        yield start


def log_of(cluster, address):
    [name] = (
        p["metadata"]["name"] for p in cluster.all("pods") if p["status"].get("podIP") == address
    )
    return cluster.kubectl("logs", "--all-containers", name)


def ttl(address, name):
    return ask(address, name).answer[0].ttl


@pytest.mark.parametrize("provider", ["coredns", "kube-dns"])
def test_dns_options_mean_the_same_under_every_provider(
    serve, cluster, resolver, release, provider
):
    if provider == "kube-dns" and release != releases.DEFAULT:
        pytest.skip("kube-dns does not depend on that")
    base, stub = {"dns-provider": provider}, resolver("192.0.2.3", "xn--bcher-kva.example")
    options = {
        "upstreams": f"{resolver('192.0.2.2', 'example.com')}\r\n",
        "stub-domains": f"\ufeffBücher.Example.: [{stub}]",
        "records": "# hosts\n192.0.2.4\tdb.example  NO.example\n2001:db8::4 db.example\n"
        "192.0.2.5 pinned.bücher.example",
        "rewrites": "alias.example: db.example",
        "cache-ttl": 7,
        "log-queries": True,
    }
    pod, plain = serve.all(serve.render(base | options), serve.render(base))
    assert resolve(pod, "a.example.com") == ["192.0.2.2"]
    assert resolve(pod, "a.xn--bcher-kva.example") == ["192.0.2.3"]
    assert resolve(pod, "pinned.xn--bcher-kva.example") == ["192.0.2.5"]
    for name in ("db.example", "no.example", "alias.example"):
        assert resolve(pod, name) == ["192.0.2.4"]
    assert resolve(pod, "db.example", "AAAA") == ["2001:db8::4"]
    assert ttl(pod, "b.example.com") <= 7
    until(lambda: "b.example.com" in log_of(cluster, pod), "the query in its log")

    assert resolve(plain, "a.example.com") == [ANSWER]
    assert resolve(plain, "db.example") == []
    assert ttl(plain, "c.example.com") > 7
    assert "c.example.com" not in log_of(cluster, plain)


def test_options_lie_over_an_inherited_corefile_and_come_off_again(serve, resolver):
    theirs = resolver("192.0.2.8", "corp.example", "lab.example")
    block = f"corp.example, lab.example {{\nforward . {theirs}\n}}"
    base = inherited_from({"Corefile": installers.corefile(top=block)})
    options = {
        "records": "mine.example: 192.0.2.99",
        "stub-domains": f"corp.example={resolver('192.0.2.9', 'corp.example')}",
        "rewrites": f"{{api.example: {API_NAME}, across.example: a.lab.example}}",
    }
    pod, plain = serve.all(serve.render(options, base), serve.render({}, base))
    expected = {
        "mine.example": "192.0.2.99",
        "a.corp.example": "192.0.2.9",
        "a.lab.example": "192.0.2.8",
        "across.example": "192.0.2.8",
        "api.example": "10.152.183.1",
    }
    assert {name: " ".join(resolve(pod, name)) for name in expected} == expected
    assert resolve(plain, "mine.example") == ["192.0.2.10"]
    assert resolve(plain, "a.corp.example") == ["192.0.2.8"]


def test_a_tls_upstream_is_used_and_its_name_checked(serve, resolver):
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("dns.example").configure_cert(context)
    server = resolver("192.0.2.53", "example.com", tls=context)
    data = {"Corefile": installers.corefile(), "ca.pem": ca.cert_pem.bytes().decode()}
    env = [{"name": "SSL_CERT_FILE", "value": "/etc/coredns/ca.pem"}]
    *_, configmap, workload = installers.coredns(data=data, container={"env": env})
    base = inherit.read(workload["spec"]["template"], {"coredns": configmap}, 53)
    right, wrong = (
        serve({"upstreams": f"tls://{server}#{name}"}, base)
        for name in ("DNS.example", "other.example")
    )
    assert (resolve(right, "a.example.com"), resolve(wrong, "a.example.com")) == (
        ["192.0.2.53"],
        [],
    )


def test_a_health_endpoint_on_loopback_is_opened_to_the_kubelet(serve, upstream, cluster):
    upstream()
    pod = serve({"corefile": installers.corefile().replace("health", "health [::1]:8080")})
    assert cluster.api.http.get(f"http://{pod}:8080/health").is_success
