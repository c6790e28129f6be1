"""Damage to a data directory is noticed, never handed on, and repaired."""

import contextlib
import filecmp
import functools
import gc
import itertools
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from builder import cli, files
from builder.jobs.removal import remove_everywhere
from builder.jobs.services import open_services
from builder.store.built_so_far import untagged_file
from builder.store.deletion import Unwanted
from builder.store.schema import MIGRATIONS
from builder.store.store import Store
from tests.support.packages import EPOCH, sdist, wheel
from tests.support.published import damage, fail, listed, publish


def stock(builder, index):
    """Make a closed data directory with each kind of file, and the same bytes on every run."""
    folder, (filename, data) = builder.home / "sdists", sdist("ours")
    files.write(folder / filename, data)
    cache = str(builder.home / "cache")
    builder.configure(cache_dir=cache, upstream_attempts=1, private={"folder": "sdists"})
    chance, clock = random.Random(0), itertools.count(EPOCH)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("secrets.token_hex", lambda length: chance.randbytes(length).hex())
        patch.setattr("time.time", lambda: float(next(clock)))
        patch.setattr("tests.support.published.now", lambda: datetime.fromtimestamp(EPOCH, UTC))
        with open_services(builder.settings) as services:
            store = services.store
            services.private_folder.scan()
            for name in ("a", "yanked", "removed"):
                index.add(sdist(name))
                publish(services, name, source=sdist(name), log="a line\n" * 50)
            publish(services, wheel("a", files={"a.py": "rebuilt"}), source=sdist("a"))
            fail(services, "broken", "timeout")
            store.wheels.set_yanked(store.wheels.of_project("yanked")[0], "bad", "user")
            removed = Unwanted(store.wheels.of_project("removed"))
            remove_everywhere(removed, store, services.site, services.cache)
            for stored in store.wheels.all():  # as a build leaves it, so that none need be run
                services.cache.add(untagged_file(store, stored))
    store.state.set_json("private.folder", {})  # which held this run's own path
    store.db.run("VACUUM")
    store.db.close()
    return builder


@pytest.fixture
def stocked(builder, index):
    return stock(builder, index)


def facts(builder):
    """All that must come through any damage."""
    store = Store(builder.data)
    with contextlib.closing(store.db):
        return (
            {path.name: files.sha256(path) for path in builder.data.glob("wheels/*/*/*")},
            {
                path.name: files.sha256(path)
                for path in builder.data.glob("index/*/simple/*/*.whl*")
            },
            {path.name: files.sha256(path) for path in builder.data.glob("inputs/*/*")},
            {one.filename: (one.sha256, one.yanked, one.tested) for one in store.wheels.all()},
            [store.decisions.current(name) for name in store.decisions.names()],
        )


@pytest.mark.parametrize("loss", ["deleted", "emptied", "replaced by a new one"])
def test_a_lost_database_is_noticed_at_once_and_rebuilt(stocked, loss, tmp_path):
    before, path = facts(stocked), stocked.data / "builder.db"
    path.unlink()
    if loss == "emptied":
        path.touch()
    elif loss != "deleted":  # as format 1 did, when any command met no database
        with contextlib.closing(sqlite3.connect(path)) as new:
            new.executescript(f"{MIGRATIONS[0]} PRAGMA user_version = 1;")
    for command in (["status"], ["build", "a"]):
        said = stocked(*command, status=3).stderr
        assert "builder.db" in said and "check --repair" in said
    assert stocked.json("check", status=1)[0]["path"] == "builder.db"
    stocked("check", "--repair")
    assert facts(stocked) == before
    assert len(listed(stocked)) == 2
    assert "a line" in stocked("logs", "a").stdout


@pytest.mark.parametrize(
    "change",
    ["wheels SET yanked = NULL", "removals SET filename = 'x'", "projects SET private = 0"],
)
def test_a_changed_value_in_the_database_does_not_undo_a_decision(stocked, change):
    before = facts(stocked)
    with contextlib.closing(sqlite3.connect(stocked.data / "builder.db")) as db, db:
        db.execute(f"UPDATE {change}")
    stocked("check", "--repair")
    assert facts(stocked) == before


def test_a_wheel_is_not_restored_under_a_name_that_only_a_damaged_database_gives(stocked):
    before = facts(stocked)
    with contextlib.closing(sqlite3.connect(stocked.data / "builder.db")) as db, db:
        db.execute("UPDATE wheels SET filename = replace(filename, 'py3', 'xy3') WHERE name = 'a'")
    [result] = stocked.json("build", "a==1.0", status=None)
    assert not result["wheel"]
    assert not list(stocked.data.rglob("*xy3*"))
    stocked("check", "--repair")
    assert facts(stocked) == before


@pytest.mark.parametrize(
    "change",
    ["state SET value = '{' WHERE key = 'private.folder'", "projects SET baseline = '['"],
)
def test_broken_json_in_the_database_is_damage(stocked, change):
    with contextlib.closing(sqlite3.connect(stocked.data / "builder.db")) as db, db:
        assert db.execute(f"UPDATE {change}").rowcount
    stocked("build", "a==1.0", status=None)  # no traceback
    assert stocked.json("check", status=1)[0]["path"] == "builder.db"
    stocked("check", "--repair")
    assert stocked.build("a==1.0")["a"]["reused"]


@pytest.mark.parametrize("place", [0, 63])
def test_a_changed_hash_of_an_input_is_blamed_on_the_database(stocked, place):
    before = facts(stocked)
    right = min(before[2])
    wrong = right[:place] + ("1" if right[place] == "0" else "0") + right[place + 1 :]
    with contextlib.closing(sqlite3.connect(stocked.data / "builder.db")) as db, db:
        db.execute("UPDATE inputs SET sha256 = ? WHERE sha256 = ?", (wrong, right))
    assert stocked.json("check", status=1)[0]["path"] == "builder.db"
    stocked("check", "--repair")
    assert facts(stocked) == before


def test_a_damaged_record_is_named(stocked):
    record = next(stocked.data.glob("wheels/*/yanked/*.record.json"))
    damage(record)
    for command in (
        "build yanked==1.0",
        "verify yanked",
        "explain yanked",
        f"verify {record}",
        "check",
    ):
        done = stocked(*command.split(), status=None)
        assert done.returncode and record.name in done.stdout + done.stderr, command
    stocked("unyank", "yanked")
    stocked("check", "--repair")
    assert stocked.build("yanked==1.0")["yanked"]["reused"]


COMMANDS = (
    "status",
    "build a==1.0 yanked==1.0 --json",
    "explain a",
    "explain broken",
    "logs a",
    "retry --cause unknown --queue",
    "private",
    "check",
)


def spoil(path, chance):
    data = bytearray(path.read_bytes())
    how = chance.choice(["delete", "empty", "cut", "flip", "overwrite"])
    at = chance.randrange(len(data) or 1)
    if how == "delete":
        path.unlink()
    elif how in ("empty", "cut"):
        damage(path, data[: at if how == "cut" else 0])
    elif how == "flip" and data:
        # Most of a database is unused room, where a flip would test nothing.
        at = chance.choice([place for place, byte in enumerate(data) if byte] or [0])
        data[at] ^= 1 << chance.randrange(8)
        damage(path, data)
    else:
        data[at : at + 300] = chance.randbytes(300)
        damage(path, data)
    return how


def one_of_each_kind(root):
    """Name one file for each folder's role and each ending, such as a wheel's record."""
    kinds = {}
    for path in sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file()):
        kinds[path.parts[0], len(path.parts), re.sub(r".*\d", "", path.name)] = str(path)
    return list(kinds.values())


def test_the_damage_is_the_same_on_every_run(make_builder, index):
    first, second = (stock(make_builder(name, index), index).data for name in ("a", "longer"))
    names = one_of_each_kind(first)
    assert names == one_of_each_kind(second)
    assert [name for name in names if not filecmp.cmp(first / name, second / name, False)] == []


@pytest.mark.long
@pytest.mark.parametrize("part", range(2))
def test_any_one_file_may_be_damaged(stocked, part, tmp_path, monkeypatch, capsys, request):
    """A file of each kind is spoilt once, and the database often. DAMAGE_ROUNDS asks for more."""
    before, pristine = facts(stocked), tmp_path / "pristine"
    hashes = {digest for digest, *_ in before[3].values()}
    subprocess.run(["cp", "-a", stocked.data, pristine], check=True)  # with its hard links
    names = [*one_of_each_kind(pristine), *["builder.db"] * 12]
    names *= int(os.environ.get("DAMAGE_ROUNDS", "1"))
    monkeypatch.setattr(cli, "parser", functools.cache(cli.parser))
    monkeypatch.chdir(stocked.home)
    monkeypatch.setattr("builder.cli.console.prepare", lambda **_: None)  # pytest has the signals
    gc.collect()
    gc.freeze()  # so that each collection below need not walk all that pytest holds
    request.addfinalizer(gc.unfreeze)

    def run(command):
        status = cli.main(command.split())
        gc.collect(1)  # closes its connection to the database, as its exit would
        return status, capsys.readouterr().out

    for seed, name in list(enumerate(names))[part::2]:
        gc.collect()
        shutil.rmtree(stocked.data)
        subprocess.run(["cp", "-a", pristine, stocked.data], check=True)
        case = f"seed {seed}: {spoil(stocked.data / name, random.Random(seed))} {name}"
        for command in COMMANDS:
            _, said = run(command)
            for result in json.loads(said or "[]") if "--json" in command else ():
                if result["wheel"]:
                    assert files.sha256(Path(result["wheel"])) == result["sha256"] in hashes, case
        gc.collect()
        status, said = run("check --repair")
        assert status == 0, f"{case}\n{said}"
        assert run("check")[0] == 0, case
        assert facts(stocked) == before, case
