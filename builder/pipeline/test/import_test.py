"""Imports a wheel's modules, and again with whatever their errors say is missing."""

import dataclasses
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.diagnose.runtime_needs import packages_to_try
from builder.errors import Refusal, UpstreamError
from builder.model import Record, Target, Tested
from builder.model.record import ImportResult, all_imported
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.test.clean_container import CleanContainer
from builder.pipeline.test.dependencies import Dependencies, DependencyFinder
from builder.pipeline.test.import_results import WheelFailed, import_results, refuse_broken
from builder.resolve.sdist import Sdist
from builder.sandbox.environments import site_packages
from builder.sandbox.script_args import ImportArgs
from builder.text import one_line
from builder.upstream import Cache, ContentsIndex
from builder.wheels.audit import read_members
from builder.wheels.libraries import system_packages
from builder.wheels.modules import all_modules, to_load

MAX_OPENED = 4  # a module names only the first library that it misses
# A later test of the same wheel replaces the warnings that have these words.
_IN_THE_TEST = " in the test: "
_NOT_FOUND = re.compile(r"No module named '(\w+)'")
_TKINTER, _NO_TKINTER = "python3-tk", re.compile("No module named '_?tkinter'")
_SETUPTOOLS, _OF_SETUPTOOLS = "setuptools<81", ("distutils", "pkg_resources", "setuptools")

# What is added, by name, and the record and the dependencies that have it.
Addition = tuple[Sequence[str], Record, Dependencies]


@dataclass(frozen=True)
class ImportTest:
    target: Target
    sdist: Sdist
    container: CleanContainer
    finder: DependencyFinder
    inputs: Inputs
    contents_index: ContentsIndex
    cache: Cache
    log: BuildLog

    def run(self, record: Record, beside: Dependencies) -> tuple[Record, Dependencies]:
        """Return the record with its results, and what they were had with. Raises Refusal."""
        record, tried = self._import(record, beside), []
        for add in (
            self._setuptools,
            self._build_requirements,
            *[self._packages] * MAX_OPENED,
            self._tkinter,
        ):
            try:
                names, wider, more = add(record, beside)
                if names and names not in tried:
                    tried.append(names)
                    self.log.announce(f"importing again with {', '.join(names)}")
                    if _outcomes(again := self._import(wider, more)) != _outcomes(record):
                        record, beside = again, more
            except (Refusal, UpstreamError) as error:  # a guess must not cost the wheel
                self.log.note(f"keeping the first result: {error.message}")
        return record, beside

    def _setuptools(self, record: Record, beside: Dependencies) -> Addition:
        """Add setuptools for a module from the days when every environment had it."""
        missed = (match[1] for one in record.imports if (match := _NOT_FOUND.search(one.detail)))
        if not (module := next((name for name in missed if name in _OF_SETUPTOOLS), None)):
            return [], record, beside
        warning = (
            f"It needed {module}{_IN_THE_TEST}install '{_SETUPTOOLS}' with it, which has that."
        )
        return (
            [_SETUPTOOLS],
            record,
            dataclasses.replace(self.finder.ready(record, [_SETUPTOOLS]), warnings=(warning,)),
        )

    def _build_requirements(self, record: Record, beside: Dependencies) -> Addition:
        """Add each build requirement that an optional module misses, as gevent's do cffi."""
        missed = {one.module: _NOT_FOUND.search(one.detail) for one in record.imports}
        missed_by = {module: match[1] for module, match in missed.items() if match}
        # What a top-level module misses is no option: the wheel should have required it.
        essential = {name for module, name in missed_by.items() if "." not in module}
        wanted = {*missed_by.values()} - essential
        # The test must show that one of its requirements is absent, and not make up for it.
        settled = {*beside.missing, *(wheel.name for wheel in beside.wheels)}
        added, apt = [], list(beside.apt)
        for wheel in (one for one in record.lock.wheels if wanted and one.name not in settled):
            if wanted & _top_level_names(path := self.inputs.artifact(wheel)):
                added.append(wheel)
                apt += system_packages(path, wheel.filename, self.contents_index)
        more = dataclasses.replace(beside, wheels=(*beside.wheels, *added), apt=tuple(apt))
        return [wheel.name for wheel in added], record, more

    def _packages(self, record: Record, beside: Dependencies) -> Addition:
        """Add to `apt_runtime` a library that a module opens by name, or data that it misses."""
        packages = packages_to_try(record.imports, self.contents_index, record.apt_runtime)
        apt = tuple(sorted({*record.apt_runtime, *packages}))
        return sorted(packages), record.replace(apt_runtime=apt), beside

    def _tkinter(self, record: Record, beside: Dependencies) -> Addition:
        """Add tkinter if a module misses that, since Debian ships it apart."""
        wanting = [one.module for one in record.imports if _NO_TKINTER.search(one.detail)]
        if not wanting or not self.target.python.startswith("/usr/bin/"):
            return [], record, beside
        # A module deep in a package, such as Pillow's, is only for those who use Tk anyway.
        if any("." not in module for module in wanting):
            record = record.replace(apt_runtime=tuple(sorted({*record.apt_runtime, _TKINTER})))
        return [_TKINTER], record, dataclasses.replace(beside, apt=(*beside.apt, _TKINTER))

    def _import(self, record: Record, beside: Dependencies) -> Record:
        contents = read_members(self.cache.path(record.untagged_sha256), self.target.architecture)
        results: tuple[ImportResult, ...] = ()
        if items := to_load(contents, self.target, record.name):
            args = ImportArgs(
                site_packages=f"/env/{site_packages(self.target)}",
                items=items,
                own_modules=all_modules(contents),
                incomplete=bool(beside.missing),
            )
            reply = self.container.run_for(record, beside, "import_test", args)
            results = import_results(args, reply, contents, self.sdist.paths)
        for one in results:
            self.log.note(f"loading {one.module}: {one.result} {one.detail}")
        try:
            refuse_broken(results)
        except Refusal as refusal:
            raise WheelFailed(refusal, record.artifact) from None
        others = tuple(warning for warning in record.warnings if _IN_THE_TEST not in warning)
        tested = Tested.IMPORT if all_imported(results) else Tested.PARTIAL
        return record.replace(
            imports=results,
            tested=Tested.FAILED if record.failed_test else tested,
            warnings=(*others, *beside.warnings, *import_warnings(results, beside.missing)),
        )


def _outcomes(record: Record) -> list[tuple[str, str]]:
    return [(one.result, one.detail) for one in record.imports]


def _top_level_names(wheel: Path) -> set[str]:
    with zipfile.ZipFile(wheel) as archive:
        return {re.split(r"[/.]", name)[0] for name in archive.namelist()}


def import_warnings(results: Sequence[ImportResult], missing: Mapping[str, str]) -> list[str]:
    """Say what could not be imported, and why. `missing` says why each requirement was."""
    if not results:
        return [f"Nothing was imported{_IN_THE_TEST}the wheel has no module to import."]
    noted = [one for one in results if one.result == "noted"]
    warnings = [f"{one.module} did not import{_IN_THE_TEST}{one.detail}" for one in noted[:5]]
    if noted and missing:
        names, reasons = ", ".join(missing), "; ".join(dict.fromkeys(missing.values()))
        warnings.append(one_line(f"It had to do without {names}{_IN_THE_TEST}{reasons}."))
    return warnings
