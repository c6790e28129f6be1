import subprocess
import sys
from pathlib import Path

import pytest

from builder import files
from builder.model.job import Job
from tests.support import published
from tests.support.packages import sdist, wheel
from tests.support.published import listed, publish
from tests.support.running import no_docker


def test_a_published_file_never_changes(services, builder):
    first, second = wheel("a"), wheel("a", files={"a.py": "other"})
    for package in (first, first, second, second, first, second):
        publish(services, package)
    names = ["a-1.0-py3-none-any.whl", "a-1.0-1-py3-none-any.whl"]
    assert [file["filename"] for file in listed(builder)] == names
    plain, tagged = services.store.wheels.of_project("a")
    assert plain.path.read_bytes() == first[1]
    record = services.store.records.read(tagged)
    assert record.sha256 == files.sha256(tagged.path) != record.untagged_sha256
    assert services.store.inputs.path(record.untagged_sha256).read_bytes() == second[1]


def test_a_late_duplicate_is_ignored(services, tmp_path):
    job = Job(name="a", version="1.0", target="trixie")
    claim, outcome = (
        published.claim(services, job),
        published.outcome_for(job, wheel("a"), tmp_path / "w"),
    )
    assert services.coordinator.settle(claim, outcome, tmp_path / "w")
    assert services.coordinator.settle(claim, outcome, tmp_path / "w") is None
    assert len(services.store.builds.ids()) == 1


def test_yank_and_unyank(services, builder):
    publish(services, "a")
    publish(services, wheel("a", "2.0"))
    assert "several versions" in builder("yank", "a", status=2).stderr
    builder("yank", "A==1", "--reason", "broken")
    assert [file["yanked"] for file in listed(builder)] == ["broken", False]
    builder("unyank", "a==1.0")
    assert [file["yanked"] for file in listed(builder)] == [False, False]


def test_a_stored_wheel_that_the_database_does_not_know_is_never_overwritten(services):
    folder = services.store.root / "wheels/trixie/a"
    files.write(folder / "a-1.0-py3-none-any.whl", "published by a database that is lost")
    publish(services, "a")
    assert (folder / "a-1.0-py3-none-any.whl").read_text().startswith("published")
    assert services.store.wheels.of_project("a")[0].filename == "a-1.0-1-py3-none-any.whl"


def test_a_kept_input_is_on_the_disk_before_the_database_names_it(services, monkeypatch):
    source, inputs, synced = (
        services.cache.put([b"our code"], {}, ""),
        services.store.inputs,
        {},
    )
    monkeypatch.setattr(files, "sync", lambda path: synced.setdefault(path, inputs.digests()))
    inputs.keep({source.name: lambda: source})
    kept = inputs.path(source.name)
    assert (synced.get(kept), synced.get(kept.parent), inputs.digests()) == ([], [], [source.name])


def taken_by_pip(builder, tree):
    folder, simple = files.partial(builder.home / "got"), builder.data / tree / "trixie/simple"
    command = [sys.executable, "-m", "pip", "--isolated", "download", "-q", "--only-binary=:all:"]
    command += ["--platform", "manylinux_2_31_armv7l", "--platform", "linux_armv7l"]
    subprocess.run([*command, "-d", folder, "-i", simple.as_uri(), "a==1.0"], check=True)
    return next(folder.iterdir()).name


@pytest.mark.long
@pytest.mark.parametrize("tag", ["py3-none-any", "py3-none-linux_armv7l"])
def test_pip_takes_the_wheel_that_was_last_asked_for(services, builder, index, tag):
    index.add(sdist("a"))
    patched = sdist("a", code="'patched'")
    publish(services, "a", source=sdist("a"))
    publish(services, wheel("a", files={"a.py": ""}, tag=tag), source=patched, private=True)
    for thing in ("a==1.0", patched, "a==1.0"):
        result = builder.build(thing, env=no_docker())["a"]
        assert taken_by_pip(builder, "private") == Path(result["wheel"]).name
    services.store.db.close()
    (builder.data / "builder.db").unlink()
    builder("check", "--repair")
    assert taken_by_pip(builder, "private") == "a-1.0-py3-none-any.whl"
    assert [file["filename"] for file in listed(builder)] == ["a-1.0-py3-none-any.whl"]


def test_a_wheel_is_not_reused_once_its_recipe_has_changed(services, builder, index):
    index.add(sdist("a"))
    publish(services, "a", source=sdist("a"))
    builder.configure(recipes=["a.toml"])
    for text, action in (("jobs = 1", "reuse"), ('patches = ["a fix"]', "build")):
        (builder.home / "a.toml").write_text(text)
        assert builder.json("build", "a", "--dry-run")[0]["action"] == action
