import pytest

from lab.queries import answers, resolve
from support import installers
from support.traffic import no_loss


@pytest.mark.parametrize("policy", ["handover", "remove"])
def test_none_on_a_first_deploy_touches_nothing(deploy, cluster, writes, policy):
    installers.install(cluster, installers.plain())
    apps = []
    options = {"dns-provider": "none", "none-policy": policy}
    assert writes(lambda: apps.append(deploy(options))) == []
    assert apps[0].status == ("active", "dns-provider=none: DNS is left as it is, unmanaged")
    assert writes(apps[0].remove) == []


@pytest.mark.quick(promise=5)
def test_a_deleted_service_comes_back_at_its_own_address_after_remove(deploy, cluster):
    app = deploy({"service-ip": "10.152.183.53", "none-policy": "remove"})
    relation = app.relate("dns-provider", "control-plane")
    app.config({"dns-provider": "none", "service-ip": ""})
    assert relation.bags["cluster-dns/0"] == {}
    cluster.delete("services", "kube-dns")
    assert app.config({"dns-provider": "auto"}).level == "active"
    assert resolve("10.152.183.53") == ["10.152.183.1"]
    assert relation.bags["cluster-dns/0"]["sdn-ip"] == "10.152.183.53"


def test_the_address_is_published_by_every_unit_and_only_once_it_is_served(deploy, cluster):
    app = deploy({"coredns-image": "absent.example/coredns:v9", "domain": "K8s.Example."}, units=2)
    relation = app.relate("dns-provider", "control-plane")
    assert "ErrImagePull" in app.status.message
    assert relation.bags["cluster-dns/0"] == relation.bags["cluster-dns/1"] == {}
    app.config({"coredns-image": "1.8.4", "image-registry": "mirror.example:5000/k8s/"})
    published = {"sdn-ip": "10.152.183.10", "domain": "k8s.example", "port": "53"}
    assert relation.bags["cluster-dns/0"] == relation.bags["cluster-dns/1"] == published
    assert answers("10.152.183.10", "kubernetes.default.svc.k8s.example")
    assert app.state.version == "1.8.4"
    images = {pod["spec"]["containers"][0]["image"] for pod in cluster.servers()}
    assert images == {"mirror.example:5000/k8s/coredns/coredns:v1.8.4"}


@pytest.mark.quick(promise=3)
def test_a_reinstall_that_would_drop_a_zone_is_held(deploy, cluster, resolver):
    stubs = f"corp.example: {resolver('192.0.2.5', 'corp.example')}"
    deploy({"stub-domains": stubs}).remove()
    with no_loss(cluster, "a.corp.example"):
        app = deploy(name="another")
        assert app.status.level == "blocked"
        assert app.status.has("ChangeHeld", "the zone corp.example")
        assert f"juju config another stub-domains='{stubs}'" in app.findings
        assert app.config({"stub-domains": stubs}).level == "active"
    assert app.config({"stub-domains": ""}).level == "active"  # now it is asked for
    assert resolve(cluster.address(), "a.corp.example") == []


@pytest.mark.quick(promise=8)
def test_a_hook_with_nothing_to_change_only_reads(deploy, cluster, proxy):
    app = deploy(units=2, kubeconfig=proxy.kubeconfig)
    proxy.requests.clear()
    proxy.connections = 0
    assert app.fire("update-status").level == "active"
    assert [request for request in proxy.requests if request.method != "GET"] == []
    assert 0 < len(proxy.requests) <= 12
    assert proxy.connections == 1  # the other unit made none


def test_a_new_domain_is_held_and_then_stays(deploy, cluster):
    app = deploy({"replicas": "1"})
    status = app.config({"domain": "new.example"})
    assert status.level == "blocked"
    assert status.has("ChangeHeld", "every name under cluster.local")
    assert "domain=cluster.local" in status.message
    assert answers(cluster.address())
    assert app.run("reconcile", confirm=True)["status"] == "active"
    assert app.config({"domain": ""}).level == "active"
    assert answers(cluster.address(), "kubernetes.default.svc.new.example")
