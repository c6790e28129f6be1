"""Each archive here is a data directory and a wheelhouse as a release left them, with their sdists.

`make compatibility ARGS=--save-sample` writes them, and `ARGS=--save-procedure` the record of a
compiled wheel for each build procedure.
"""

import json
import subprocess
from pathlib import Path

import pytest

from benchmarks.compatibility import RELEASES
from builder.model.lock import Layers
from builder.model.procedure import PROCEDURES
from builder.pipeline.build_services import BuildServices
from tests.support import released
from tests.support.running import no_docker
from tests.support.targets import TRIXIE

SAMPLES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def old(request, builder, index):
    subprocess.run(["tar", "-xf", request.param, "-C", builder.home], check=True)
    builder.configure(targets=[released.TARGET])
    released.stock(index, [(p.name, p.read_bytes()) for p in builder.home.glob("upstream/*")])
    return builder


def test_there_is_a_sample_of_each_release():
    assert {path.name for path in SAMPLES} == {f"{commit}.tar.xz" for commit in RELEASES}


@pytest.mark.slow
def test_it_opens_whole_and_its_interface_holds(old):
    released.assert_honoured(old, (old.home / "interface.txt").read_text().splitlines())


@pytest.mark.slow
@pytest.mark.extended  # it needs bookworm's image
def test_its_wheelhouse_is_filled_again(old):
    released.assert_wheelhouse_is_taken_over(old)


@pytest.mark.slow
@pytest.mark.parametrize("number", PROCEDURES)
def test_a_procedure_still_gives_its_bytes(builder, index, number):
    """With today's .debs, since the mirror drops old ones and this wheel is the same with any."""
    released.stock(index, [(released.COMPILED.name, released.COMPILED.read_bytes())])
    record = json.loads(released.COMPILED.with_name(f"procedure-{number}.json").read_text())
    with BuildServices(builder.settings) as services:
        layers = Layers.of(services.targets.layers(TRIXIE, TRIXIE.build_packages))
    record["lock"]["layers"] = layers.model_dump(mode="json")
    (builder.home / "record.json").write_text(json.dumps(record))
    (result,) = builder.json("verify", "record.json")
    assert result["sha256"] == record["sha256"] and "libsample.so" in record["sections"]
    assert "trying again" not in Path(result["log"]).read_text()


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
