"""Builds corpus.tsv and holds each release to its `expect` column."""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.pipeline.build_services import BuildServices
from builder.pipeline.plan.recipes import SHIPPED
from tests.support.running import Builder

BUILDER = (sys.executable, "-m", "builder")


def rows(targets=None):
    """One for each release and target. A 64-bit target has the rows of its Debian release."""
    lines = Path(__file__).with_name("corpus.tsv").read_text().splitlines()
    return [
        row | {"target": target}
        for row in csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t")
        for target in targets or row["targets"].split()
        if target.removesuffix("-arm64") in row["targets"].split()
    ]


def key(row):
    name, version = row["release"].split("==")
    return canonicalize_name(name), version, row["target"]


def build(wanted, data, *flags, command=BUILDER, env=None, **options):
    """Results by (name, version, target)."""
    results = {}
    for target in sorted({row["target"] for row in wanted}):
        specs = [row["release"] for row in wanted if row["target"] == target]
        output = subprocess.run(
            [*command, "build", *specs, "--target", target, "--json", *flags],
            env=os.environ | {"BUILDER_DATA_DIR": str(data)} | (env or {}),
            stdout=subprocess.PIPE,
            **options,
        ).stdout
        results |= {(r["name"], r["version"], r["target"]): r for r in json.loads(output)}
    return results


def outcome(result):
    return "/".join(filter(None, (result["status"], result["cause"])))


def meets(row, result):
    if outcome(result) not in row["expect"].split(" or "):
        return False
    if result.get("incomplete") and "incomplete" not in row["kind"]:
        return False
    if result["status"] != "built" or row["compiled"] == "no":
        return True
    with zipfile.ZipFile(result["wheel"]) as wheel:
        return any(name.endswith(".so") for name in wheel.namelist())


def report(wanted, results):
    """Prints a line a release, and returns those that miss."""
    for row in wanted:
        result = results[key(row)]
        record = json.loads(Path(result["record"]).read_text()) if result["record"] else {}
        notes = result["detail"] or "; ".join(record["repairs"])
        mark = "ok  " if meets(row, result) else "MISS"
        print(
            f"{mark} {row['release']:24} {row['target']:9} {outcome(result):28} {notes}", flush=True
        )
    return [row for row in wanted if not meets(row, results[key(row)])]


def first_attempts(results):
    """Prints and returns the share built at once, of those that build with Debian packages.

    Only releases with a wheel upstream count.
    """
    with (
        tempfile.TemporaryDirectory() as home,
        BuildServices(Builder(Path(home)).settings) as services,
    ):
        counted = [
            result
            for result in results
            if result["apt_build"]
            if any(
                re.search(r"(linux.*|-any)\.whl$", file.filename)
                for file in services.index.project(result["name"]).release(result["version"])
            )
        ]
    built = [one for one in counted if one["status"] == "built"]
    late = [one for one in counted if b"builder: attempt 2" in Path(one["log"]).read_bytes()]
    late_built = [one for one in late if one in built]
    names = ", ".join(f"{one['name']} ({one['target']})" for one in late_built) or "none"
    print(
        f"{len(counted) - len(late)} of {len(counted)} end at the first attempt, failures included"
    )
    print(
        f"{len(built) - len(late_built)} of {len(built)} that build do so at once; later: {names}\n"
    )
    return 1 - len(late_built) / max(len(built), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="keep the results in this data directory")
    parser.add_argument("--all", action="store_true", help="build every row without recipes too")
    parser.add_argument("--target", action="append", help="build only this target's rows")
    arguments = parser.parse_args()
    wanted = rows(arguments.target)
    with tempfile.TemporaryDirectory() as scratch:
        results = build(wanted, arguments.data or Path(scratch, "with"))
        missed = report(wanted, results)
        print(f"{len(wanted) - len(missed)} of {len(wanted)} as expected")
        share = first_attempts([results[key(row)] for row in wanted])
        # Only a release that has a shipped recipe can be affected by switching them off.
        again = [r for r in wanted if arguments.all or (SHIPPED / f"{key(r)[0]}.toml").exists()]
        off = {"BUILDER_SHIPPED_RECIPES": "false"}
        changed = report(again, build(again, Path(scratch, "without"), env=off))
        names = ", ".join(sorted({row["release"] for row in changed}))
        print("Without the shipped recipes, these miss:", names or "none")
    return bool(missed) or share < 0.8 or any("needs a recipe" not in r["kind"] for r in changed)


if __name__ == "__main__":
    sys.exit(main())
