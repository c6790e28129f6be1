"""Builds popular.tsv for trixie with default settings, and writes the table in docs/packages.md.

That table is also the state: a run builds the releases that have no row in it yet.
"""

import argparse
import csv
import json
import shlex
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from builder import files
from builder.pipeline.plan.recipes import SHIPPED
from tests.support.running import CACHE, PROJECT

PAGE = PROJECT / "docs" / "packages.md"
HEAD = "| Release | `tested` | Minutes | Recipe |\n| --- | --- | --- | --- |\n"
# Each is run on the wheel of the project that it is named for, as its test command.
CHECKS = Path(__file__).with_name("popular_checks")
NOT_RUN = "not run yet"


def releases():
    lines = Path(__file__).with_name("popular.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t")
    return [row["release"] for row in rows]


def read_table():
    """The cells of each release that has been run."""
    rows = (line[2:-2].split(" | ") for line in PAGE.read_text().partition(HEAD)[2].splitlines())
    return {release: cells for release, *cells in rows if cells[0] != NOT_RUN}


def write_table(table):
    rows = ([release, *table.get(release, [NOT_RUN, "", ""])] for release in releases())
    text = "".join(f"| {' | '.join(row)} |\n" for row in sorted(rows))
    files.write(PAGE, PAGE.read_text().partition(HEAD)[0] + HEAD + text)


def describe(result):
    if result["status"] != "built":
        return f"{result['cause']}: {result['detail']}".replace("|", "&#124;")
    with zipfile.ZipFile(result["wheel"]) as wheel:
        compiled = any(name.endswith(".so") for name in wheel.namelist())
    if not compiled or any("extension was left out" in text for text in result["warnings"]):
        return "built, but lacks an extension"
    return result["tested"]


def run_builder(release, data, *flags):
    """Return the release's own result."""
    config = data / "config.toml"  # in place of the user's own
    files.write(config, f"data_dir = {json.dumps(str(data))}\n")
    command = [sys.executable, "-m", "builder", "--config", config, "build", release]
    output = subprocess.run([*command, "--json", *flags], stdout=subprocess.PIPE).stdout
    if not output:
        sys.exit(f"builder gave no result for {release}. Mend that, and run this again.")
    return [one for one in json.loads(output) if one["name"] == name_of(release)][-1]


def name_of(release):
    return canonicalize_name(release.partition("==")[0])


def check_flags(source):
    requires = ("pytest", "hypothesis") if "import pytest" in source else ()
    command = f"--test-command=python -c {shlex.quote(source)}"
    return [command, *(f"--test-requires={name}" for name in requires)]


def build(release, data):
    """Build and check one release, and return its cells."""
    name, started = name_of(release), time.monotonic()
    result = run_builder(release, data, "--force")
    if result["status"] == "built":  # apart, since --force would build numpy anew for each user
        result = run_builder(release, data, "--with-deps")
    minutes = (time.monotonic() - started) / 60
    for warning in result["warnings"]:
        print(f"{release}: warning: {warning}")
    check = CHECKS / f"{name}.py"
    if result["status"] == "built" and check.exists():
        result = run_builder(release, data, "--with-deps", *check_flags(check.read_text()))
    recipe = "yes" if (SHIPPED / f"{name}.toml").exists() else "no"
    return [describe(result), f"{minutes:.1f}", recipe]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="build these projects, whether or not they were")
    parser.add_argument("--data", type=Path, default=CACHE.with_name("builder-popular"))
    arguments = parser.parse_args()
    by_name = {name_of(release): release for release in releases()}
    if unknown := set(arguments.names) - by_name.keys():
        parser.error(f"not in popular.tsv: {', '.join(sorted(unknown))}")
    table = read_table()
    named = [by_name[name] for name in arguments.names]
    for release in named or [release for release in releases() if release not in table]:
        table[release] = build(release, arguments.data.resolve())
        write_table(table)
        print(release, *table[release], sep="  ", flush=True)
    built = sum(cells[0] in ("tests", "import", "partial") for cells in table.values())
    print(f"{built} of {len(by_name)} are built, and {len(table)} have been run")
    return built < len(table)


if __name__ == "__main__":
    sys.exit(main())
