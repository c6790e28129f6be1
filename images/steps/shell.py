"""Prepares a build as build.py does, and then waits while the host runs a shell beside it."""

from __future__ import annotations

import os
import shlex
import signal

from images import wire
from images.shims import install as shims
from images.steps import build
from images.support import source_tree
from images.support.children import run
from images.support.frontend import PYTHON, Backend
from images.wire import ROOT


def main(args: wire.BuildArgs) -> None:
    os.umask(0o022)
    backend, is_prepared = Backend(), True
    source_tree.make_tree(args)
    shims.install(args)
    try:
        build.prepare(args)
        build.ask(backend, "requirements")
        build.tell_requirements()
    except SystemExit:  # that may be the very failure to look into
        is_prepared = False
    if os.path.exists("/in/checkout"):
        run("tar", "-xf", "/in/checkout", "-C", "/tmp")
    folder = shlex.quote(os.getcwd())
    command = f'{PYTHON} -B /scripts/images/start.py steps.build_wheel "$@" 2>&1'
    shims.script(f"{ROOT}/bin/build-wheel", f"#!/bin/sh\ncd {folder} && exec {command}\n")
    wire.send(
        "ShellReady", environment=dict(os.environ), folder=os.getcwd(), is_prepared=is_prepared
    )
    signal.pause()
