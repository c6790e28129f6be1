"""A job, and what becomes of it."""

from typing import Any, Protocol

from pydantic import Field, field_serializer

from builder.model.base import (
    Model,
    Name,
    Release,
    RequirementText,
    Sha256,
    TargetName,
    VersionText,
)
from builder.model.causes import Cause, Status, Tested
from builder.model.download import Download
from builder.model.indexes import Indexes
from builder.model.inputs import Artifact
from builder.model.lock import Lock
from builder.model.recipe import Limits, Recipe
from builder.model.record import Record, all_imported
from builder.text import one_line, redact

# A log with these words is private, and so is its build. Kept there, the mark outlasts a crash, a
# wait and a lost database, and comes along from a worker.
PRIVATE_MARK = "this build is private"


class _Error(Protocol):
    status: Status
    cause: Cause
    message: str
    subject: str | None
    remedy: str


class Verdict(Model):
    """How something ended. `subject` is the thing that was missing or at fault."""

    status: Status
    cause: Cause | None = None
    detail: str | None = None
    subject: str | None = None
    remedy: str | None = None
    evidence: tuple[str, ...] = ()
    downloads: tuple[Download, ...] = ()  # what the build tried to fetch, and the recipe lacks
    private: bool = False  # set where one job is told of another's private failure

    @classmethod
    def of(cls, error: _Error) -> "Verdict":
        """Turn one of builder's errors into a verdict that is safe to show."""
        return cls(
            status=error.status,
            cause=error.cause,
            detail=one_line(redact(error.message), 1000),
            subject=error.subject and one_line(error.subject, 200),
            remedy=error.remedy or None,
        )


class Repair(Model):
    """A change of recipe to try after a failure."""

    description: str
    recipe: Recipe
    speculative: bool = False  # if it does not help, the earlier diagnosis stands
    only_compilers: bool = False  # from here on, no other tool runs natively
    if_misfit: Verdict | None = None  # the cause, if the header that it brings is only a namesake

    @field_serializer("recipe")
    def _stated_keys(self, recipe: Recipe) -> dict[str, Any]:
        """Leave defaults out: read back as stated, they would undo earlier repairs."""
        return recipe.model_dump(mode="json", exclude_unset=True)


class AttemptSummary(Model):
    """What is kept of an attempt once its job has ended."""

    verdict: Verdict
    seconds: float
    repair: str | None = None


class Attempt(Model):
    """One try at building, with one recipe."""

    verdict: Verdict
    lock: Lock | None = None
    record: Record | None = None  # set if it made a wheel
    lost_extension: str | None = None  # why that wheel lacks an extension, if it does
    failed_sha256: Sha256 | None = None  # of a wheel that it made, and that did not import
    repair: Repair | None = None  # the change that led to this attempt
    seconds: float = 0

    @property
    def summary(self) -> AttemptSummary:
        repair = self.repair.description if self.repair else None
        return AttemptSummary(verdict=self.verdict, seconds=self.seconds, repair=repair)


class Checkpoint(Model):
    """How far a job has come. One that has to wait goes on from here."""

    basis: str | None  # names the sdist and recipe; None for a wheel that is only tested again
    attempts: tuple[Attempt, ...] = ()
    next_repair: Repair | None = None
    asked: tuple[str, ...] = ()  # the requirements that the backend reported at run time
    awaited: tuple[Release, ...] = ()  # what its test has waited for; it waits for each once

    @classmethod
    def of_published(cls, record: Record) -> "Checkpoint":
        """Start from a wheel that was built earlier, with only its tests left to do."""
        untagged = record.replace(
            filename=record.untagged_filename, sha256=record.untagged_sha256, build_tag=None
        )
        if record.failed_test:  # what it passed before that no longer counts
            tested = Tested.IMPORT if all_imported(record.imports) else Tested.PARTIAL
            untagged = untagged.replace(failed_test=None, test_run=None, tested=tested)
        attempt = Attempt(verdict=Verdict(status=Status.BUILT), lock=record.lock, record=untagged)
        return cls(basis=None, attempts=(attempt,))

    @property
    def needs_attempt(self) -> bool:
        return not self.attempts or self.next_repair is not None

    @property
    def repairs(self) -> list[Repair]:
        """Every repair so far, the next one included."""
        return list(filter(None, (*(one.repair for one in self.attempts), self.next_repair)))

    @property
    def only_compilers(self) -> bool:
        """Whether a repair has ruled out every native tool but the C and C++ compilers."""
        return any(repair.only_compilers for repair in self.repairs)

    def repaired(self, recipe: Recipe) -> Recipe:
        """The recipe for the next attempt: this one, with every repair so far."""
        for repair in self.repairs:
            recipe = recipe.merge(repair.recipe)
        return recipe


class WheelTests(Model):
    """How a job's wheel is to be tested, beyond the import test that every wheel gets."""

    command: str | None = None
    requires: tuple[RequirementText, ...] = ()  # of the command
    with_deps: bool = False  # build its runtime requirements, to test with all of them
    extras: tuple[str, ...] = ()
    # These keep the test to what the rest of the request uses, so that nothing is built twice.
    preferred: tuple[str, ...] = ()  # file names
    locked: bool = False  # a lock chose those, so the wheel gets them and no other requirement
    constraints: tuple[RequirementText, ...] = ()
    exclude: tuple[str, ...] = ()  # as in `watch.exclude`: never to be built

    @property
    def may_build(self) -> bool:
        """Whether the test may set off builds of requirements."""
        return self.with_deps or self.command is not None

    def for_dependency(self) -> "WheelTests":
        """The tests of a requirement that is built for these."""
        if not self.with_deps:
            return WheelTests()
        return self.replace(command=None, requires=(), extras=())


class Job(Model):
    """A release to build."""

    name: Name
    version: VersionText
    target: TargetName
    sdist: Artifact | None = None  # a local or private file; otherwise upstream's is used
    upstream_sha256: Sha256 | None = None  # which of upstream's sdists, where the index says
    from_private_index: bool = False  # as that sdist is, and not from upstream
    indexes: Indexes = Field(default_factory=Indexes)  # where it and its requirements come from
    tests: WheelTests = Field(default_factory=WheelTests)
    accel: bool = True
    skip_upstream_wheel: bool = False
    self_contained: bool = False  # compile nothing, and bundle the plain wheel's libraries
    # Set for a remote worker, which must build with its coordinator's recipe and limits.
    recipe: Recipe | None = None
    limits: Limits | None = None
    checkpoint: Checkpoint | None = None  # set when the job comes back from waiting

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)

    @property
    def sdist_sha256(self) -> str | None:
        return self.sdist.sha256 if self.sdist else self.upstream_sha256

    @property
    def has_private_sdist(self) -> bool:
        return self.from_private_index or self.sdist is not None

    def has_same_sdist(self, other: "Job") -> bool:
        """Whether two jobs for one release build the same file, as far as is known."""
        ours, theirs = self.sdist_sha256, other.sdist_sha256
        if ours and theirs:
            return ours == theirs
        return self.sdist == other.sdist

    def afresh(self) -> "Job":
        """The job as it was asked for, without what was added to run it."""
        return self.replace(recipe=None, limits=None, checkpoint=None)

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.target})"


class Outcome(Model):
    """What became of a job. The wheel and the log are files, at paths that the caller chose."""

    job: Job
    verdict: Verdict
    attempts: tuple[AttemptSummary, ...] = ()
    lock: Lock | None = None
    record: Record | None = None
    seconds: float = 0
    timings: dict[str, float] = {}
    rebuilt: bool = True  # False if a wheel from before was only tested again
    failed_sha256: Sha256 | None = None  # of the wheel, if it failed a test

    @property
    def has_private_inputs(self) -> bool:
        return self.job.has_private_sdist or bool(self.lock and self.lock.is_private)


class Needs(Model):
    """Not an outcome yet: build these first, then run the job again from its checkpoint."""

    jobs: tuple[Job, ...] = Field(min_length=1, max_length=500)
    checkpoint: Checkpoint | None = None
    for_tests: bool = False  # the wheel is made, and can be tested without these if need be
