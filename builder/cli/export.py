"""`builder export`"""

import argparse

from builder.cli import console
from builder.index.export import export
from builder.jobs.services import open_services


def main(arguments: argparse.Namespace) -> int:
    folder = arguments.folder
    with open_services(console.settings(arguments)) as s:
        done = export(folder, s.settings, s.store, s.index, with_inputs=arguments.inputs)
        targets = s.store.wheels.count_by_target(public=True)
    console.say(f"{folder} has {done.total} files: {done.written} written, {done.removed} removed.")
    for target in targets:
        console.say(f"  for pip and uv: {folder / target / 'simple'}/")
    return 0
