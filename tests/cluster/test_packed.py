import os
import sys
import zipfile

import pytest

from support.scenarios import providers
from support.traffic import no_loss


@pytest.mark.skipif(
    not os.environ.get("CHARM"), reason="`make test` packs a charm and names it in CHARM"
)
@pytest.mark.long
@pytest.mark.quick
def test_the_packed_charm_runs_through_its_dispatch(deploy, cluster, tmp_path):
    with zipfile.ZipFile(os.environ["CHARM"]) as charm:
        for entry in charm.infolist():
            os.chmod(charm.extract(entry, tmp_path), entry.external_attr >> 16 & 0o777)
    assert {path.name for path in tmp_path.iterdir()} >= {
        "dispatch",
        "icon.svg",
        "templates",
        "venv",
    }
    assert not (tmp_path / "lab").exists()
    assert not [*tmp_path.glob("venv/**/rich"), *tmp_path.glob("venv/**/click")]
    # Its dispatch runs the first python3 on PATH, which must be the one that it was packed with.
    (tmp_path / "venv/bin").mkdir(exist_ok=True)
    (tmp_path / "venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    app = deploy(charm=tmp_path)
    assert app.status.level == "active"
    with no_loss(cluster):
        assert app.config({"dns-provider": "kube-dns"}).level == "active"
    assert providers(cluster) == {"kube-dns"}
    assert app.run("plan", options="replicas=3")["diff"]
