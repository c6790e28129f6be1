"""Each archive here is a data directory and a wheelhouse as a release left them, with their sdists.

`make compatibility ARGS=--save-sample` writes them.
"""

import json
import subprocess
from pathlib import Path

import pytest

from benchmarks.compatibility import RELEASES
from builder.model.lock import Layers
from builder.pipeline.build_services import BuildServices
from tests.support import released
from tests.support.running import no_docker

SAMPLES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def old(request, builder, index):
    subprocess.run(["tar", "-xf", request.param, "-C", builder.home], check=True)
    released.stock(index, [(p.name, p.read_bytes()) for p in builder.home.glob("upstream/*")])
    return builder


def test_there_is_a_sample_of_each_release():
    assert {path.name for path in SAMPLES} == {f"{commit}.tar.xz" for commit in RELEASES}


@pytest.mark.slow
def test_it_opens_whole_and_its_interface_holds(old):
    released.assert_honoured(old, (old.home / "interface.txt").read_text().splitlines())


@pytest.mark.slow
def test_its_procedure_still_gives_its_bytes(old):
    """With today's .debs, since the mirror drops old ones; a pure wheel does not depend on them."""
    record = json.loads(next(old.data.glob("wheels/*/tooled/*.record.json")).read_text())
    with BuildServices(old.settings) as services:
        target = services.targets.get("bookworm")
        layers = Layers.of(services.targets.layers(target, target.build_packages))
    record["lock"]["layers"] = layers.model_dump(mode="json")
    (old.home / "record.json").write_text(json.dumps(record))
    assert old.json("verify", "record.json")[0]["sha256"] == record["sha256"]


def test_an_old_wheel_whose_source_may_have_needed_a_login_stays_private(old):
    (path,) = old.data.glob("wheels/*/pure/*.record.json")
    record = json.loads(path.read_text())
    record["lock"]["sources"] = [{"url": "https://example.org/x.tar.gz", "sha256": "0" * 64}]
    path.write_text(json.dumps(record))
    for _ in range(2):  # the second time, there is only what the first has written
        for lost in old.data.glob("builder.db*"):
            lost.unlink()
        old("check", "--repair", env=no_docker())
        assert not list(old.data.glob("index/**/pure*"))
    assert old.json("build", "pure==1.0", "--dry-run")[0]["action"] == "build"
