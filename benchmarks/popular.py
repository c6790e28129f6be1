"""Builds popular.tsv for trixie with default settings, and writes the table in docs/packages.md.

That table is also the state: a run builds the releases that have no row in it yet.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from builder import files
from builder.pipeline.recipes import SHIPPED
from tests.support.running import CACHE, PROJECT

PAGE = PROJECT / "docs" / "packages.md"
HEAD = "| Release | Result | `tested` | Minutes | Recipe |\n| --- | --- | --- | --- | --- |\n"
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
    rows = ([release, *table.get(release, [NOT_RUN, "", "", ""])] for release in releases())
    text = "".join(f"| {' | '.join(row)} |\n" for row in sorted(rows))
    files.write(PAGE, PAGE.read_text().partition(HEAD)[0] + HEAD + text)


def describe(result):
    if result["status"] != "built":
        return f"{result['cause']}: {result['detail']}".replace("|", "&#124;")
    with zipfile.ZipFile(result["wheel"]) as wheel:
        compiled = any(name.endswith(".so") for name in wheel.namelist())
    if not compiled or any("extension was left out" in text for text in result["warnings"]):
        return "built, but lacks an extension"
    return "built"


def build(release, data):
    """Build one release, and return its cells."""
    name = canonicalize_name(release.partition("==")[0])
    config = data / "config.toml"  # in place of the user's own
    files.write(config, f"data_dir = {json.dumps(str(data))}\n")
    command = [sys.executable, "-m", "builder", "--config", config, "build", "--json", "--force"]
    started = time.monotonic()
    output = subprocess.run([*command, release], stdout=subprocess.PIPE).stdout
    minutes = (time.monotonic() - started) / 60
    if not output:
        sys.exit(f"builder gave no result for {release}. Mend that, and run this again.")
    result = [one for one in json.loads(output) if one["name"] == name][-1]
    for warning in result["warnings"]:
        print(f"{release}: warning: {warning}")
    recipe = "yes" if (SHIPPED / f"{name}.toml").exists() else "no"
    return [describe(result), result["tested"] or "", f"{minutes:.1f}", recipe]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="build these projects, whether or not they were")
    parser.add_argument("--data", type=Path, default=CACHE.with_name("builder-popular"))
    arguments = parser.parse_args()
    by_name = {release.partition("==")[0]: release for release in releases()}
    if unknown := set(arguments.names) - by_name.keys():
        parser.error(f"not in popular.tsv: {', '.join(sorted(unknown))}")
    table = read_table()
    named = [by_name[name] for name in arguments.names]
    for release in named or [release for release in releases() if release not in table]:
        table[release] = build(release, arguments.data.resolve())
        write_table(table)
        print(release, *table[release], sep="  ", flush=True)
    built = sum(cells[0] == "built" for cells in table.values())
    print(f"{built} of {len(by_name)} are built, and {len(table)} have been run")
    return built < len(table)


if __name__ == "__main__":
    sys.exit(main())
