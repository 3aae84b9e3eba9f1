"""`diagnose` names the cause of each outage of the catalogue, on DNS that was never managed."""

import pytest

from lab.cluster import until
from lab.firewall import reaching_only_the_api_server
from support import access
from support.broken_cluster import BrokenCluster, apply_remedy, diagnose, results_of
from support.catalogue import OUTAGES

QUICK = ("service_without_its_udp_port", "resolv_conf_with_a_local_stub", "silent_upstream")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.quick()] * (n in QUICK)) for n in OUTAGES]
)
def test_the_first_line_names_the_cause_and_the_remedy_ends_it(cluster, tmp_path, name):
    outage = OUTAGES[name]
    with BrokenCluster(cluster) as broken:
        flags = outage.cause(broken) or []
        places = {"the pod network": {}}
        places["outside"] = broken.enter_context(reaching_only_the_api_server(tmp_path))
        if outage.is_in_view:
            (tmp_path / "view").write_text(access.read_only(cluster))
            places["the view role"] = places["outside"] | {"KUBECONFIG": str(tmp_path / "view")}
        for place, env in places.items():
            results = results_of(diagnose(*flags, **env))
            first, shown = results["findings"][0:1], f"from {place}:\n{results['report']}"
            print(shown)
            assert [each["code"] for each in first] == [outage.code], shown
            assert all(each in results["first"] for each in outage.names), shown
            assert results["exit"] == 2
        if outage.is_mended:
            assert not broken.works()
            apply_remedy(first[0])
            until(broken.works, "the end of the outage")
        elif "`kubectl " in first[0]["remedy"]:  # which shows more, or opens the config
            apply_remedy(first[0])
