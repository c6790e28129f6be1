"""A shell's `build-wheel` command: `pip wheel` as build.py runs it, with any more arguments."""

from __future__ import annotations

import sys

from images import wire
from images.steps import build
from images.support.children import check
from images.support.frontend import Backend, Pip


def main(args: wire.BuildArgs) -> None:
    check(Pip(Backend(), args).run([*build.pip_arguments(args), *sys.argv[2:]]))
