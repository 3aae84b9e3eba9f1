from lab.queries import API_NAME, resolve
from support import installers
from support.traffic import no_loss

NAMES = (API_NAME, "mine.example", "outside.example.com", "absent.invalid")


def theirs(cluster):
    return cluster.all("pods", installers.THEIRS)


def services(cluster):
    return {s["metadata"]["uid"]: s["spec"] for s in cluster.all("services")}


def take_over(deploy, cluster, address, *names):
    """Deploy with no options, and see that no query, answer or Service is any the worse."""
    before, specs = [resolve(address, n, tcp=True) for n in NAMES + names], services(cluster)
    with no_loss(cluster, *names, address=address):
        app = deploy()
    assert app.status.level == "active", app.status
    assert [resolve(address, name, tcp=True) for name in NAMES + names] == before
    assert services(cluster) == specs
    assert theirs(cluster) == []
    return app
