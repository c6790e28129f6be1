"""Gives wheels that were not built for this target the import test that built ones get."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from builder.config import cores
from builder.diagnose.runtime_needs import packages_to_try
from builder.errors import Refusal
from builder.keys import key_of
from builder.model import Artifact, Model, Target, Tested
from builder.model.record import ImportResult, all_imported
from builder.pipeline.test.clean_container import CleanContainer
from builder.pipeline.test.import_results import import_results, refuse_broken
from builder.pipeline.test.import_test import MAX_OPENED, import_warnings
from builder.sandbox import Reply
from builder.sandbox.environments import site_packages
from builder.sandbox.replies import ImportAnswer
from builder.sandbox.script_args import ImportArgs, ImportWheelsArgs
from builder.threads import in_parallel
from builder.upstream import Cache, ContentsIndex
from builder.wheelhouse.contents import Contents, HouseWheel, requirements_among
from builder.wheels.audit import read_members
from builder.wheels.modules import all_modules, to_load

Results = dict[str, tuple[ImportResult, ...]]  # by project


class Imported(Model):
    """How one wheel fared, and the Debian packages that it turned out to need."""

    results: tuple[ImportResult, ...]
    apt: tuple[str, ...] = ()

    @property
    def tested(self) -> Tested:
        return Tested.IMPORT if all_imported(self.results) else Tested.PARTIAL

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(import_warnings(self.results, {}))

    @property
    def refusal(self) -> Refusal | None:
        try:
            refuse_broken(self.results)
        except Refusal as refusal:
            return refusal
        return None


@dataclass(frozen=True)
class ReadyImports:
    target: Target
    container: CleanContainer
    contents_index: ContentsIndex
    cache: Cache

    def run(self, contents: Contents, names: Collection[str]) -> dict[str, Imported]:
        """Import the wheels of these projects beside the others, unless that was done before."""
        keys = {name: key for name, key in self._keys(contents) if name in names}
        saved = {name: self.cache.recall(key) for name, key in keys.items()}
        known = {name: Imported.model_validate_json(data) for name, data in saved.items() if data}
        new = [wheel for wheel in contents.wheels if wheel.name in keys.keys() - known.keys()]
        for name, imported in self._with_what_they_miss(new, contents).items():
            known[name] = imported
            if not imported.refusal:
                self.cache.remember(keys[name], imported.model_dump_json().encode())
        return known

    def _keys(self, contents: Contents) -> Iterator[tuple[str, str]]:
        """Name each wheel's test, which changes with any wheel that it requires at any depth."""
        required = requirements_among(contents.wheels)
        hashes = {wheel.name: wheel.sha256 for wheel in contents.wheels}
        for name in required:
            used = [name]
            for one in used:  # which grows
                used += sorted(required[one] - {*used})
            basis = [self.target.key, contents.apt, contents.no_deps, [hashes[one] for one in used]]
            yield name, f"imports-{key_of(basis)}"

    def _with_what_they_miss(
        self, wheels: Sequence[HouseWheel], contents: Contents
    ) -> dict[str, Imported]:
        """Import wheels, and again with the Debian packages that their errors point to."""
        results, apt = self._import(wheels, contents, ()), {one.name: set[str]() for one in wheels}
        for _ in range(MAX_OPENED):
            guesses = {
                name: packages_to_try(results[name], self.contents_index, {*contents.apt, *added})
                for name, added in apt.items()
            }
            wheels = [wheel for wheel in wheels if guesses[wheel.name]]
            more = set[str]().union(*apt.values(), *(guesses[wheel.name] for wheel in wheels))
            try:
                again = self._import(wheels, contents, more)
            except Refusal:  # a guess must not cost the wheelhouse
                break
            wheels = [one for one in wheels if _said(again[one.name]) != _said(results[one.name])]
            for wheel in wheels:
                results[wheel.name] = again[wheel.name]
                apt[wheel.name] |= guesses[wheel.name]
        return {one: Imported(results=results[one], apt=tuple(sorted(apt[one]))) for one in apt}

    def _import(
        self, wheels: Sequence[HouseWheel], contents: Contents, more: Collection[str]
    ) -> Results:
        if not wheels:
            return {}
        said = f" again with {', '.join(sorted(more))}" if more else ""
        self.container.log.announce(f"importing {len(wheels)} of the wheels{said}")
        installed = [self._in_cache(wheel) for wheel in contents.wheels]
        shares = filter(None, (wheels[start :: cores()] for start in range(cores())))
        parts = in_parallel(
            lambda share: self._in_one_container(share, contents, installed, more), shares
        )
        return {name: results for part in parts for name, results in part.items()}

    def _in_one_container(
        self,
        wheels: Sequence[HouseWheel],
        contents: Contents,
        installed: Sequence[Artifact],
        more: Collection[str],
    ) -> Results:
        target, site = self.target, f"/env/{site_packages(self.target)}"
        members = [read_members(wheel.path, target.architecture) for wheel in wheels]
        each = [
            ImportArgs(
                site_packages=site,
                items=to_load(inside, target, wheel.name),
                own_modules=all_modules(inside),
                incomplete=contents.no_deps,
            )
            for wheel, inside in zip(wheels, members, strict=True)
        ]
        apt = {*contents.apt, *more, *target.implied_packages}
        reply = self.container.run("import_wheels", ImportWheelsArgs(wheels=each), installed, apt)
        answers, found = iter(reply.all(ImportAnswer)), {}
        for wheel, inside, args in zip(wheels, members, each, strict=True):
            own = Reply(reply.exit, list(itertools.islice(answers, len(args["items"]))))
            found[wheel.name] = import_results(args, own, inside, frozenset())
        return found

    def _in_cache(self, wheel: HouseWheel) -> Artifact:
        if not self.cache.find(wheel.sha256):
            self.cache.add(wheel.path, wheel.sha256)
        name, version, filename = wheel.name, wheel.version, wheel.filename
        return Artifact(name=name, version=version, filename=filename, sha256=wheel.sha256)


def with_their_needs(contents: Contents, imported: Mapping[str, Imported]) -> Contents:
    """Add to each wheel the Debian packages that its test has found."""
    wheels = [
        dataclasses.replace(wheel, apt=sorted({*wheel.apt, *imported[wheel.name].apt}))
        if wheel.name in imported
        else wheel
        for wheel in contents.wheels
    ]
    return dataclasses.replace(contents, wheels=wheels)


def _said(results: Sequence[ImportResult]) -> list[tuple[str, str]]:
    return [(one.result, one.detail) for one in results]
