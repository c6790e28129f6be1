"""A job, and what becomes of it."""

from typing import Any, Protocol

from pydantic import Field, field_serializer

from builder.model.base import Model, Name, Release, TargetName, VersionText
from builder.model.causes import Cause, Status
from builder.model.inputs import Artifact
from builder.model.lock import Lock
from builder.model.recipe import Limits, Recipe
from builder.model.record import Record
from builder.text import one_line, redact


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
    repair: Repair | None = None  # the change that led to this attempt
    seconds: float = 0

    @property
    def summary(self) -> AttemptSummary:
        repair = self.repair.description if self.repair else None
        return AttemptSummary(verdict=self.verdict, seconds=self.seconds, repair=repair)


class Checkpoint(Model):
    """How far a job has come. One that has to wait goes on from here."""

    basis: str  # names the sdist and recipe; progress that was made with others is void
    attempts: tuple[Attempt, ...] = ()
    next_repair: Repair | None = None
    asked: tuple[str, ...] = ()  # the requirements that the backend reported at run time

    @property
    def needs_attempt(self) -> bool:
        return not self.attempts or self.next_repair is not None

    def repaired(self, recipe: Recipe) -> Recipe:
        """The recipe for the next attempt: this one, with every repair so far."""
        for repair in (*(attempt.repair for attempt in self.attempts), self.next_repair):
            if repair:
                recipe = recipe.merge(repair.recipe)
        return recipe


class Job(Model):
    """A release to build."""

    name: Name
    version: VersionText
    target: TargetName
    sdist: Artifact | None = None  # a local or private file; otherwise upstream's is used
    accel: bool = True
    skip_upstream_wheel: bool = False
    # Set for a remote worker, which must build with its coordinator's recipe and limits.
    recipe: Recipe | None = None
    limits: Limits | None = None
    checkpoint: Checkpoint | None = None  # set when the job comes back from waiting

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)

    @property
    def sdist_sha256(self) -> str | None:
        return self.sdist.sha256 if self.sdist else None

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


class Needs(Model):
    """Not an outcome yet: build these first, then run the job again from its checkpoint."""

    jobs: tuple[Job, ...] = Field(min_length=1, max_length=500)
    checkpoint: Checkpoint | None = None
