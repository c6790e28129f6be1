import json
import shutil
from pathlib import Path

import pytest

from tests.support.packages import c_sdist, extension, sdist, wheel
from tests.support.running import record_of

pytestmark = pytest.mark.slow


def test_requirements_are_built_first_and_verify_rebuilds_them(
    builder, index, make_builder, tmp_path
):
    index.add(wheel("early", "1.0"), "2023-01-01T00:00:00Z")
    index.add(wheel("early", "2.0"), "2026-09-01T00:00:00Z")
    index.add(sdist("late", requires=["extra"]), "2025-09-20T00:00:00Z")  # needs a later date
    index.add(wheel("extra"), "2023-01-01T00:00:00Z")
    code = "import early, late, extra; files['v.py'] = early.VERSION"
    index.add(sdist("app", code=code, build=["early"], asks=["late"]), "2025-09-01T00:00:00Z")
    results = builder.build("app", "-j1")
    assert {name: result["status"] for name, result in results.items()} == {
        "app": "built",
        "late": "built",
    }
    lock = json.loads(Path(results["app"]["record"]).read_text())["lock"]
    assert [(one["name"], one["version"], bool(one["lock"])) for one in lock["wheels"]] == [
        ("early", "1.0", False),
        ("extra", "1.0", False),
        ("late", "1.0", True),
    ]
    assert lock["as_of"].startswith("2025-10-01")

    shutil.copy(results["app"]["record"], tmp_path / "record.json")
    stranger = make_builder(
        "stranger", index, cache_dir=str(builder.partial_cache(lock["wheels"][2]["sha256"]))
    )
    assert (
        "rebuilding the build requirement late"
        in stranger("verify", tmp_path / "record.json").stderr
    )


@pytest.mark.extended
def test_a_build_has_the_libraries_that_its_requirements_link(builder, index):
    (builder.home / "linked.toml").write_text('apt = ["libyaml-dev"]')
    builder.configure(recipes=["linked.toml"])
    body = "return PyUnicode_FromString(yaml_get_version_string());"
    index.add(c_sdist("linked", extension("linked", body, "#include <yaml.h>"), ["-lyaml"]))
    index.add(sdist("user", code="import linked; assert linked.answer()", build=["linked"]))
    record = record_of(builder.build("user")["user"])
    assert [deb.name for deb in record.lock.layers.extras[0]] == ["libyaml-0-2"]
    assert (record.repairs, record.apt_runtime) == ((), ())


def test_cycles_and_hopeless_requirements_build_nothing(builder, index):
    index.add(sdist("hen", build=["egg"]))
    index.add(sdist("egg", build=["hen"]))
    index.add(sdist("slow"))
    index.add(sdist("middle", build=["nowhere"]))
    index.add(sdist("top", build=["slow", "middle"]))
    results = builder.build("hen", "top", "tpo", status=1)
    assert {name: result["cause"] for name, result in results.items()} == {
        "hen": "dependency-cycle",
        "egg": "dependency-cycle",
        "top": "missing-build-dependency",
        "tpo": "not-found",
    }
    assert "nowhere" in results["top"]["detail"]


@pytest.mark.extended
def test_a_job_that_waited_goes_on_from_its_last_attempt(builder, index):
    index.add(sdist("helper"))
    index.add(sdist("forgetful", code="import helper", asks=["asked"]))
    index.add(wheel("asked"))
    log = Path(builder.build("forgetful")["forgetful"]["log"]).read_text()
    assert "waiting for helper" in log
    assert (log.count("attempt 1 ended"), log.count("the backend asks for")) == (1, 1)
    assert builder.json("explain", "forgetful")["repairs"] == ["add the build requirement helper"]
    (build,) = builder.store.builds.latest_of_project("forgetful")
    assert build.seconds >= sum(attempt.seconds for attempt in build.details().attempts)
