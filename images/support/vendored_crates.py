"""Gives cargo the lock's crates, in place of its registry and of git repositories."""

from __future__ import annotations

import json
import os
import re

from images import wire
from images.support import source_tree
from images.support.children import run
from images.wire import ROOT


def configure(source: str, **settings: str) -> None:
    """Add a [source] table to cargo's settings."""
    lines = [f"[source.{json.dumps(source)}]"]
    for key, value in settings.items():
        lines.append(f"{json.dumps(key.replace('_', '-'))} = {json.dumps(value)}")
    source_tree.append(f"{ROOT}/home/.cargo/config.toml", "\n".join(lines))


def mark_as_vendored(folder: str, digest: str | None) -> None:
    with open(f"{folder}/.cargo-checksum.json", "w") as file:
        json.dump({"files": {}, "package": digest}, file)


def vendor_commit(crates: wire.GitCratesItem, root: str) -> None:
    """Make a directory source of links to the crates in a commit."""
    checkout, source = f"{root}/checkout", f"{root}/source"
    source_tree.check_out(crates["commit"], checkout)
    os.makedirs(source)
    for folder, _, names in sorted(os.walk(checkout)):
        if "Cargo.toml" not in names:
            continue
        with open(f"{folder}/Cargo.toml", errors="replace") as file:
            manifest = file.read()
        # cargo looks for the workspace that a crate inherits from in the folder above the link.
        if re.search(r"^\[workspace\b", manifest, re.M):
            link(f"{folder}/Cargo.toml", f"{source}/Cargo.toml")
        name = re.search(r"""^\[package\].*?^\s*name\s*=\s*["']([\w-]+)""", manifest, re.M | re.S)
        if name and name[1] in crates["names"]:
            mark_as_vendored(folder, None)
            link(folder, f"{source}/{name[1]}")
    configure(f"{root}/git", git=crates["git"], **crates["reference"], replace_with=source)
    configure(source, directory=source)


def link(target: str, path: str) -> None:
    """Make a link, unless an earlier one has taken its name."""
    if not os.path.lexists(path):
        os.symlink(target, path)


def vendor(args: wire.BuildArgs) -> None:
    for path, text in args["cargo_locks"].items():
        with open(path, "w") as file:
            file.write(text)
    if args["crates"]:
        os.makedirs(f"{ROOT}/vendor")
        configure("crates-io", replace_with="locked")
        configure("locked", directory=f"{ROOT}/vendor")
    for folder, digest in args["crates"].items():
        run("tar", "-xzf", f"/crates/{digest}", "-C", f"{ROOT}/vendor", "--no-same-owner")
        mark_as_vendored(f"{ROOT}/vendor/{folder}", digest)
    for number, crates in enumerate(args["git_crates"]):
        vendor_commit(crates, f"{ROOT}/git-crates/{number}")
