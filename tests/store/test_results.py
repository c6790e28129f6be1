import json
import shutil
import sqlite3

import pytest

from builder import files
from builder.errors import MachineError
from builder.model import Job
from builder.store import database
from builder.store.results import Store
from tests.support import published
from tests.support.packages import wheel
from tests.support.published import fail, publish


def listed(builder, name="a"):
    return json.loads((builder.data / f"index/bookworm/simple/{name}/index.json").read_text())[
        "files"
    ]


def test_a_published_file_never_changes(coordinator, builder):
    first, second = wheel("a"), wheel("a", files={"a.py": "other"})
    for package in (first, first, second, second, first):
        publish(coordinator, package)
    names = ["a-1.0-py3-none-any.whl", "a-1.0-1-py3-none-any.whl", "a-1.0-2-py3-none-any.whl"]
    assert [file["filename"] for file in listed(builder)] == names
    plain, tagged, _ = coordinator.store.wheels("a")
    assert plain.path.read_bytes() == first[1]
    record = tagged.record()
    assert record.sha256 == files.sha256(tagged.path) != record.untagged_sha256
    assert coordinator.store.input_path(record.untagged_sha256).read_bytes() == second[1]


def test_a_late_duplicate_is_ignored(coordinator, tmp_path):
    job = Job(name="a", version="1.0", target="bookworm")
    claim, outcome = (
        published.claim(coordinator, job),
        published.outcome_for(job, wheel("a"), tmp_path / "w"),
    )
    assert coordinator.settle(claim, outcome, tmp_path / "w")
    assert coordinator.settle(claim, outcome, tmp_path / "w") is None
    assert len(coordinator.store.builds_where("1")) == 1


def test_yank_and_unyank(coordinator, builder):
    publish(coordinator, "a")
    publish(coordinator, wheel("a", "2.0"))
    assert "several versions" in builder("yank", "a", status=2).stderr
    builder("yank", "A==1", "--reason", "broken")
    assert [file["yanked"] for file in listed(builder)] == ["broken", False]
    builder("unyank", "a==1.0")
    assert [file["yanked"] for file in listed(builder)] == [False, False]


def test_check_finds_and_repairs(coordinator, builder):
    publish(coordinator, "a")
    publish(coordinator, "b")
    coordinator.site.refresh_overview()
    builder("check")
    simple = builder.data / "index/bookworm/simple"
    files.write(simple / "a/a-1.0-py3-none-any.whl", "swapped")
    files.write(simple / "a/index.html", "edited")
    files.write(simple / "evil/evil-1-py3-none-any.whl", "stray")
    coordinator.store.wheels("b")[0].path.unlink()
    assert len(builder.json("check", status=1)) == 4
    builder("check", "--repair")
    assert builder.json("check") == []
    shutil.rmtree(builder.data / "index")
    builder("check", "--repair")
    assert builder.json("check") == []
    coordinator.store.wheels("a")[0].path.write_text("rot, in both links")
    assert "wrong hash" in builder("check", "--repair", status=1).stdout


def test_status_groups_failures_and_ranks_blockers(coordinator, builder):
    for name, subject in (("a", "torch"), ("b", "torch"), ("c", "jax")):
        fail(coordinator, name, "missing-build-dependency", subject=subject, log="\x1b[2Jwiped?\n")
    fail(coordinator, "d", "timeout")
    status = builder.json("status")
    assert [(row["cause"], row["count"]) for row in status["failures"]] == [
        ("missing-build-dependency", 3),
        ("timeout", 1),
    ]
    assert [row["subject"] for row in status["blockers"]] == ["torch", "jax"]
    assert "torch" in builder("status").stdout
    assert builder("logs", "a").stdout == "\\x1b[2Jwiped?\n"
    builder("retry", "--cause", "timeout", "--queue")
    assert [job["name"] for job in builder.json("status")["jobs"]] == ["d"]


def test_a_failure_is_queued_again_when_what_it_lacked_is_published(coordinator):
    fail(coordinator, "a", "missing-build-dependency", subject="b")
    publish(coordinator, "c")
    assert coordinator.queue.counts()["ready"] == 0
    publish(coordinator, "b")
    assert coordinator.queue.row(("bookworm", "a", "1.0"))


def test_gc_keeps_to_the_limits_and_spares_wheels(coordinator, builder):
    old, new = (publish(coordinator, name, log="x" * 1000) for name in "ab")
    cached = coordinator.workshop.cache.store([b"y" * 1000], {}, "a test")
    coordinator.workshop.owner.close()
    builder.configure(storage={"logs": 1500, "cache": 10, "images": "1TiB"})
    builder("gc")
    assert [path.exists() for path in (old.log_path, new.log_path, cached)] == [False, True, False]
    assert not (builder.data / f"index/logs/{old.id}.txt").exists()
    assert len(listed(builder)) == 1


def test_formats_migrate_forward_and_never_back(coordinator, builder, monkeypatch):
    publish(coordinator, "a")
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "CREATE TABLE new (x);"])
        assert Store(builder.data).wheels("a")
    with pytest.raises(MachineError, match="has format 2"):
        Store(builder.data)
    assert sqlite3.connect(builder.data / "builder.db").execute(
        "SELECT count(*) FROM wheels"
    ).fetchone() == (1,)
