"""Promise 11: a fix is applied while DNS is down, with the watcher on and the resolvers silent."""

import pytest

from lab import upstream
from lab.cluster import until
from lab.queries import answers

ONE = {"replicas": "1"}


def at_rest(deploy, options=ONE, **arguments):
    app = deploy(options, juju_exec=True, **arguments)
    assert app.rest().level == "active"
    return app


@pytest.mark.parametrize("option", ["upstreams", "stub-domains", "records"])
def test_a_fix_is_applied_while_the_upstream_is_silent(deploy, cluster, resolver, option):
    app, working = (
        at_rest(deploy, ONE | {"required-names": "a.example.com"}),
        resolver("192.0.2.9", "example.com"),
    )
    value = {
        "upstreams": working,
        "stub-domains": f"example.com: {working}",
        "records": "192.0.2.9 new.example.com",
    }[option]
    with upstream.behaving(down=True):
        app.fire("update-status")
        app.config({option: value})
        until(lambda: answers(cluster.address(), "new.example.com"), "the fix")
