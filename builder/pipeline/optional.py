"""Finds what the optional modules of a wheel import, among its build requirements.

gevent, for one, compiles modules for cffi and yet does not require it.
"""

import dataclasses
import re
import zipfile
from pathlib import Path

from builder.model.record import Record
from builder.pipeline.companions import Companions
from builder.pipeline.inputs import Inputs
from builder.upstream.contents import ContentsIndex
from builder.wheels.libraries import system_packages

_NOT_FOUND = re.compile(r"No module named '(\w+)'")


def with_build_requirements(
    record: Record, companions: Companions, inputs: Inputs, contents: ContentsIndex
) -> Companions:
    """Add each build requirement that holds a module which the import test missed."""
    missed = {one.module: _NOT_FOUND.search(one.detail) for one in record.imports}
    missed_by = {module: match[1] for module, match in missed.items() if match}
    # What a top-level module misses is no option: the wheel should have required it.
    essential = {name for module, name in missed_by.items() if "." not in module}
    wanted = {*missed_by.values()} - essential
    # The test must show that one of its requirements is absent, and not make up for it.
    settled = {*companions.missing, *(wheel.name for wheel in companions.wheels)}
    wheels, apt = list(companions.wheels), list(companions.apt)
    for wheel in record.lock.wheels:
        if wanted and wheel.name not in settled:
            path = inputs.artifact(wheel)
            if wanted & _top_level_names(path):
                wheels.append(wheel)
                apt += system_packages(path, wheel.filename, contents)
    return dataclasses.replace(companions, wheels=tuple(wheels), apt=tuple(apt))


def _top_level_names(wheel: Path) -> set[str]:
    with zipfile.ZipFile(wheel) as archive:
        return {re.split(r"[/.]", name)[0] for name in archive.namelist()}
