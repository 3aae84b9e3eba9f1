"""A setting is never accepted to have no effect, nor to make a loop that no canary can see."""

import json

import pytest

from support import installers
from support.rendering import refusal, target
from support.world import World

DNS = "10.152.183.10"


@pytest.mark.parametrize(
    "options",
    [
        {"pod-template": f"spec: {{dnsPolicy: None, dnsConfig: {{nameservers: [{DNS}]}}}}"},
        {"pod-template": f"spec: {{dnsConfig: {{nameservers: [{DNS}]}}}}"},
        {"upstreams": f"tcp://{DNS}"},
        {"stub-domains": "corp.example kube-system/kube-dns-upstream"},
        {"corefile-extra": f"corp.example {{\nforward . {DNS}\n}}"},
    ],
    ids=str,
)
def test_a_resolver_that_is_cluster_dns_itself_is_refused(options):
    world = World(installers.node_local())
    world.hook({})
    assert world.hook(options).has("InvalidOption", *options, "loop")


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"autoscaler": "min: 3"}, "OptionWithoutEffect"),
        ({"corefile-extra": "consul:8600 {\nforward . 10.0.0.9\n}"}, "BlockOnOtherPort"),
    ],
    ids=str,
)
def test_a_setting_that_does_nothing_is_named(options, code):
    assert World().hook(options).has(code)


@pytest.mark.parametrize(
    ("field", "item"),
    [("tolerations", {"key": "gpu"}), ("imagePullSecrets", {"name": "mine"})],
)
def test_a_list_is_replaced_as_kubectl_patch_replaces_it(field, item):
    patch = json.dumps({"spec": {field: [item, {"$patch": "replace"}]}})
    assert target({"pod-template": patch}).revision.template["spec"][field] == [item]


def test_a_containers_list_is_replaced_but_not_the_containers():
    env = [{"$patch": "replace"}, {"name": "A", "value": "b"}]
    patch = json.dumps({"spec": {"containers": [{"name": "coredns", "env": env}]}})
    [container] = target({"pod-template": patch}).revision.template["spec"]["containers"]
    assert container["env"] == env[1:]
    assert "containers" in refusal("pod-template", "spec: {containers: [{$patch: replace}]}")
