"""Installs each released commit, builds with it, and holds today's code to all that it left."""

import argparse
import contextlib
import functools
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from builder import files
from tests.support import released
from tests.support.running import CACHE, PROJECT, Builder
from tests.support.upstream import Index

RELEASES = ("579b4bd", "d8729e7")
CORPUS = (
    "flexgen==0.1.2",
    "markupsafe==3.0.2",
    "ujson==5.10.0",
    "msgpack==1.1.0",
    "cffi==1.17.1",
    "frozenlist==1.5.0",
)
SAMPLES = PROJECT / "tests/compatibility"


def install(commit):
    """The Python of a virtual environment that has this commit, and the commit's files."""
    root = CACHE / "releases" / commit
    if not (root / "venv/bin/builder").exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=PROJECT)
        subprocess.run(
            ["tar", "-x", "-C", files.make_dirs(root / "source")], input=archive, check=True
        )
        subprocess.run([sys.executable, "-m", "venv", "--clear", root / "venv"], check=True)
        pip = [root / "venv/bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, root / "source"], check=True)
    return root / "venv/bin/python", root / "source"


def check_data(python, scratch, sample):
    with Index() as index:
        released.stock(index)
        old = Builder(scratch / "home", index, python, targets=[released.TARGET])
        released.populate(old)
        promised = released.interface(old)
        if sample:
            save_sample(old, promised, sample)
        later = ("verify pure", "images", "sweep --watch broken")
        shapes = {one: released.shape(old.json(*one.split()), one) for one in later}
        promised = released.interface(old)

        today = Builder(scratch / "home", index, targets=[released.TARGET])
        released.assert_honoured(today, promised)
        released.assert_wheelhouse_is_taken_over(today)
        print(f"  opened, checked, served and reused; {len(promised)} flags, keys and routes hold")
        for command, shape in shapes.items():
            assert shape <= released.shape(today.json(*command.split()), command), command
        records = sorted(today.data.glob("wheels/*/*/*.record.json"))
        for record in records:
            today("verify", record)
        print(f"  {len(records)} of {len(records)} records verify")


def check_settings(source, scratch):
    """Every key of the release's config.toml means what it did, in a file and as a variable."""
    text = re.sub(r"(?m)^#(?=\S)", "", (source / "config.toml").read_text())
    (scratch / "every.toml").write_text(text)
    show = "import sys, pathlib, builder.config as c; print(c.load(pathlib.Path(sys.argv[1])).model_dump_json(), *c.names())"

    def loaded(python, path):
        said = subprocess.check_output([python, "-Ic", show, path], text=True)
        values, end = json.JSONDecoder().raw_decode(said)
        return values, set(said[end:].split())

    for path in (scratch / "every.toml", source / "config.toml"):
        (old, names), (new, now) = (
            loaded(one, path) for one in (source.parent / "venv/bin/python", sys.executable)
        )
        assert names <= now, names - now
        for name in names:
            keys = name.split(".")
            assert functools.reduce(dict.get, keys, old) == functools.reduce(dict.get, keys, new), (
                name
            )
    print(f"  {len(names)} settings keep their names, values and defaults")


def check_corpus(python, scratch):
    old = Builder(scratch / "corpus-old", None, python, targets=[released.TARGET])
    today = Builder(scratch / "corpus-today", targets=[released.TARGET])
    before, after = old.build(*CORPUS), today.build(*CORPUS)
    for name in (spec.partition("==")[0] for spec in CORPUS):
        assert before[name]["sha256"] == after[name]["sha256"], name
        print(f"  same hash: {name} {after[name]['sha256'][:16]}")


def save_sample(builder, promised, path):
    """Pack a data directory for the tests, without the .debs, which are most of its size."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        for name in ("data", "house"):
            shutil.copytree(builder.home / name, home / name, ignore=shutil.ignore_patterns("run"))
        shutil.copy(builder.home / "r.txt", home)
        for filename, data in released.PACKAGES:
            files.write(home / "upstream" / filename, data)
        (home / "interface.txt").write_text("\n".join(sorted(promised)))
        with contextlib.closing(sqlite3.connect(home / "data/builder.db")) as database, database:
            for kept in list(home.glob("data/**/inputs/*/*")):
                if kept.read_bytes().startswith(b"!<arch>"):
                    kept.unlink()
                    database.execute("DELETE FROM inputs WHERE sha256 = ?", [kept.name])
        shutil.make_archive(str(path), "xztar", home)


def save_procedure(python, scratch):
    """Keep the record of a compiled wheel for this builder's procedure, unless one is kept."""
    with Index() as index:
        released.stock(index, [(released.COMPILED.name, released.COMPILED.read_bytes())])
        result = Builder(scratch / "procedure", index, python).build("sample")["sample"]
    record = json.loads(Path(result["record"]).read_text())
    record["lock"]["layers"], record["built"]["native_tools"] = [[], []], []
    path = SAMPLES / f"procedure-{record['lock'].get('procedure', 1)}.json"
    if not path.exists():
        path.write_text(json.dumps(record, indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save-sample", action="store_true", help=f"rewrite those in {SAMPLES}")
    parser.add_argument(
        "--save-procedure", action="store_true", help="only add those of procedures"
    )
    arguments = parser.parse_args()
    if arguments.save_procedure:
        for python in (*(install(commit)[0] for commit in RELEASES), None):
            with tempfile.TemporaryDirectory() as folder:
                save_procedure(python, Path(folder))
        return
    sys.stdout.reconfigure(line_buffering=True)
    for commit in RELEASES:
        print(f"release {commit}")
        python, source = install(commit)
        with tempfile.TemporaryDirectory() as folder:
            check_settings(source, Path(folder))
            check_data(python, Path(folder), SAMPLES / commit if arguments.save_sample else None)
            check_corpus(python, Path(folder))
    print("Every release is honoured.")


if __name__ == "__main__":
    main()
