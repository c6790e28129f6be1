"""The record that is published beside each wheel. docs/formats.md describes each field."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from builder.model.artifacts import Artifact, Deb
from builder.model.base import Model, Release
from builder.model.causes import Tested
from builder.model.fields import DebName, FileName, Name, Sha256, TargetName, VersionText
from builder.model.lock import Lock

RECORD_SUFFIX = ".record.json"
# Beside the names of private projects, these can be why a wheel of a public sdist is private.
ALWAYS = "(its recipe)"
IN_DOUBT = "(its record is older than this field)"  # building it again settles that
BUILT_WITHOUT = "It was built without"  # starts the warning of a wheel that lacks something
_LEFT_OUT = "A compiled extension was left out"  # as the records of 0.1.0 say that


class ImportResult(Model):
    """How one module fared in the import test. `noted` is a failure that is not its own."""

    module: str
    result: Literal["ok", "noted", "broken"]
    detail: str = ""
    trace: tuple[str, ...] = Field(default=(), exclude=True)  # as in an ImportAnswer


def all_imported(results: Sequence[ImportResult]) -> bool:
    return bool(results) and all(one.result == "ok" for one in results)


class Provenance(Model):
    """How a wheel was built. None of this changes its bytes."""

    at: datetime
    builder: str
    host: str
    qemu: str | None
    native_tools: tuple[Deb, ...]
    jobs: int


class WheelTestRun(Model):
    """The conditions of a wheel's latest test."""

    at: datetime
    with_deps: bool  # whether requirements were built for it
    installed: tuple[str, ...]  # the file names of the wheels beside it
    missing: tuple[str, ...]  # the projects that it requires and that were not there
    private: tuple[str, ...] = ()  # those of both that are private
    command: str | None = None  # the test command, if one has passed
    requires: tuple[str, ...] = ()
    checkout_sha256: Sha256 | None = None  # of the project's files that the command had


class FailedTest(Model):
    """A test that a wheel failed after it was published."""

    at: datetime
    of_command: bool  # a test command failed, and not the import test
    detail: str

    def __str__(self) -> str:
        return f"It failed a test on {self.at:%Y-%m-%d}. {self.detail}"


class Record(Model):
    """A wheel, its lock, and what was found when it was built."""

    format: Literal[1] = 1
    name: Name
    version: VersionText
    target: TargetName
    filename: FileName
    sha256: Sha256
    untagged_filename: FileName
    untagged_sha256: Sha256
    build_tag: int | None = None
    lock: Lock
    apt_build: tuple[DebName, ...]
    apt_runtime: tuple[DebName, ...]
    files: dict[str, str]
    sections: dict[str, dict[str, str]]
    imports: tuple[ImportResult, ...]
    tested: Tested = Tested.PARTIAL
    test_run: WheelTestRun | None = None
    failed_test: FailedTest | None = None
    repairs: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    built_twice: bool = False
    built: Provenance
    index_url: str | None = None
    log: Annotated[str, Field(pattern=r"^[\w.+!-]+\.log$")] | None = None  # its file's name
    private: bool | None = None  # None until it is published, and in a record that does not say
    private_causes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _derive_tested(self) -> Self:
        """Give a record from before `tested` existed the value that its imports bear out."""
        if "tested" not in self.model_fields_set and all_imported(self.imports):
            object.__setattr__(self, "tested", Tested.IMPORT)
        return self

    @property
    def all_private_causes(self) -> set[str]:
        """Say why it is private, if it is: what its lock shows, and what its job has seen."""
        return {*self.private_causes, *_private_causes(self.lock)} or {ALWAYS}

    @property
    def all_warnings(self) -> tuple[str, ...]:
        return (str(self.failed_test), *self.warnings) if self.failed_test else self.warnings

    @property
    def is_incomplete(self) -> bool:
        return any(warning.startswith((BUILT_WITHOUT, _LEFT_OUT)) for warning in self.warnings)

    @property
    def digests(self) -> set[str]:
        """The hashes of all that someone who verifies or rebuilds the wheel may ask for."""
        plain = {self.lock.bundled_from} if self.lock.bundled_from else set()
        return self.lock.digests | plain | {self.untagged_sha256}

    def before_publishing(self) -> Self:
        """Describe the wheel as its job made it, for testing it again."""
        made = self.replace(
            filename=self.untagged_filename, sha256=self.untagged_sha256, build_tag=None
        )
        if self.failed_test:  # what it passed before that no longer counts
            tested = Tested.IMPORT if all_imported(self.imports) else Tested.PARTIAL
            return made.replace(failed_test=None, test_run=None, tested=tested)
        return made

    @property
    def artifact(self) -> Artifact:
        """The wheel as it is before any build tag, which is how locks name it."""
        filename, sha256 = self.untagged_filename, self.untagged_sha256
        return Artifact(name=self.name, version=self.version, filename=filename, sha256=sha256)

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)


def _private_causes(lock: Lock) -> Iterator[str]:
    if lock.recipe.private:
        yield ALWAYS
    for wheel in lock.all_wheels:
        if wheel.private:
            yield wheel.name
        elif wheel.lock:
            yield from _private_causes(wheel.lock)
