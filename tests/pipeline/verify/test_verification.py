import io
import json
import shutil
import zipfile
from pathlib import Path

import docker
import pytest

from builder import files
from builder.model.procedure import CURRENT_PROCEDURE
from builder.sandbox.images import foreign_tag_of, tag_of
from tests.support.packages import c_sdist, extension, sdist
from tests.support.published import damage, publish
from tests.support.running import record_of
from tests.support.upstream import Server


@pytest.mark.slow
@pytest.mark.extended
def test_verify_names_the_files_and_sections_that_differ(builder):
    code = "files['noise.bin'] = os.urandom(8)"
    source = extension("dice", "return PyUnicode_FromString(ROLL);", '#include "roll.h"')
    name, data = c_sdist(
        "dice",
        source,
        code=code,
        before="open('roll.h', 'w').write('#define ROLL \"%s\"' % os.urandom(8).hex())",
    )
    first = builder.build((name, data))["dice"]
    (result,) = builder.json("verify", "dice", status=1)
    assert [(one["path"], one["sections"]) for one in result["differences"]] == [
        ("dice.so", [".rodata"]),
        ("noise.bin", []),
    ]
    assert "trying again with every tool emulated" in Path(result["log"]).read_text()
    assert "a rebuild differed" in (builder.data / "private/project/dice/index.html").read_text()
    forced = builder.build((name, data), "--force")["dice"]
    assert Path(forced["wheel"]).name == "dice-1.0-1-py3-none-linux_armv7l.whl"
    assert Path(first["wheel"]).exists()
    twice = builder.build(sdist("coin", code=code), status=1, env={"BUILDER_BUILD_TWICE": "1"})[
        "coin"
    ]
    assert twice["cause"] == "not-reproducible"
    assert "noise.bin" in twice["detail"]


@pytest.mark.slow
def test_verify_from_a_record_when_the_mirror_has_dropped_a_package(
    builder, make_builder, index, tmp_path
):
    (builder.home / "kept.toml").write_text('apt = ["ed"]')
    builder.configure(recipes=["kept.toml"])
    index.add(sdist("kept", code="files['ed.txt'] = subprocess.check_output(['ed', '--version'])"))
    result = builder.build("kept")["kept"]
    lock = record_of(result).lock
    (deb,) = lock.layers.all[-1]
    alone = shutil.copy(result["record"], tmp_path / "record.json")
    images = docker.from_env().images
    ours, foreign = (name(lock.target, lock.layers.all) for name in (tag_of, foreign_tag_of))
    images.remove(ours)
    if images.list(foreign):  # from an earlier run
        images.remove(foreign)
    with Server() as mirror:
        mirror.answer = lambda handler: (404, {}, b"")
        cache = builder.partial_cache(deb.sha256)
        mirrors = {"debian_mirror": mirror.root, "debian_security_mirror": mirror.root}
        stranger = make_builder("stranger", index, **mirrors, cache_dir=str(cache))
        (lacking,) = stranger.json("verify", alone, status=1)
        assert f"ed {deb.version}" in lacking["missing_inputs"][0]
        served = builder.serve("serve") + f"trixie/simple/kept/{Path(result['record']).name}"
        assert stranger.json("verify", served)[0]["verified"]
    # What was made of the stranger's inputs is not what a build here would use.
    assert not images.list(ours)
    assert foreign in stranger("images").stdout
    assert stranger.json("verify", alone, "--no-accel")[0]["sha256"] == result["sha256"]
    assert not (stranger.data / "builder.db").exists()
    builder("verify", result["record"])
    assert "verified" in (builder.data / "index/project/kept/index.html").read_text()


def test_a_newer_procedure_is_named_and_is_no_difference(services, builder, tmp_path):
    publish(services, "a")
    values = json.loads(services.store.wheels.of_project("a")[0].record_path.read_text())
    values["lock"]["procedure"] = CURRENT_PROCEDURE + 1
    (tmp_path / "newer.json").write_text(json.dumps(values))
    (result,) = builder.json("verify", tmp_path / "newer.json", status=1)
    assert "Upgrade builder" in result["detail"]
    assert result["differences"] == []


def tampered(data):
    stream = io.BytesIO(data)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("evil.pth", "import os")
    return stream.getvalue()


def test_a_tampered_wheel_is_not_verified_however_it_is_named(services, builder, tmp_path):
    publish(services, "a")
    (stored,) = services.store.wheels.of_project("a")
    sound, bad = stored.path.read_bytes(), tampered(stored.path.read_bytes())

    def refused(subject):
        (result,) = builder.json("verify", subject, status=1)
        return [(one["path"], one["change"]) for one in result["differences"]]

    files.write(tmp_path / "house" / stored.filename, bad)  # a copy, with no record beside it
    assert refused(tmp_path / "house" / stored.filename) == [("evil.pth", "added")]
    with Server() as mirror:
        record = stored.record_path.read_bytes()
        mirror.answer = lambda asked: (200, {}, record if asked.path.endswith(".json") else bad)
        assert refused(mirror.root + stored.filename) == [("evil.pth", "added")]
    assert stored.path.read_bytes() == sound
    damage(stored.path, bad)
    for subject in ("a", stored.path, stored.record_path):
        assert refused(subject) == [("evil.pth", "added")]
    assert "evil.pth" in builder("verify", "a", status=1).stdout


@pytest.mark.slow
@pytest.mark.extended
def test_a_record_cannot_vouch_for_a_tampered_wheel_and_a_time_out_is_no_difference(
    builder, index, tmp_path
):
    index.add(sdist("a", code="time.sleep(3)"))
    result = builder.build("a")["a"]
    forged, values = (
        tmp_path / Path(result["wheel"]).name,
        json.loads(Path(result["record"]).read_text()),
    )
    forged.write_bytes(tampered(Path(result["wheel"]).read_bytes()))
    values |= {"sha256": files.sha256(forged), "build_tag": 1}
    Path(f"{forged}.record.json").write_text(json.dumps(values))
    assert "evil.pth is added" in builder("verify", forged, status=1).stdout

    said = builder("sweep", "--watch", "a", env={"BUILDER_LIMITS_TIME": "2"}).stdout
    page = (builder.data / "index/project/a/index.html").read_text()
    assert "could not be checked" in said and "time limit" in said
    assert "could not be checked" in page and "differed" not in page
