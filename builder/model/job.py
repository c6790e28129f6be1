"""A job, and what becomes of it."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from builder.model.artifacts import Artifact
from builder.model.base import Model, Release
from builder.model.checkpoint import AttemptSummary, Checkpoint
from builder.model.fields import Name, RequirementText, Sha256, TargetName, VersionText
from builder.model.indexes import Indexes
from builder.model.lock import Lock
from builder.model.recipe import Limits, Recipe
from builder.model.record import Record
from builder.model.verdict import Verdict

# A log with these words is private, and so is its build. Kept there, the mark outlasts a crash, a
# wait and a lost database, and comes along from a worker.
PRIVATE_MARK = "this build is private"


class MakeWheel(Model):
    """Compile the sdist."""

    kind: Literal["wheel"] = "wheel"


class MakeSelfContained(Model):
    """Bundle the libraries of the plain wheel, which is built already."""

    kind: Literal["self-contained"] = "self-contained"


class Retest(Model):
    """Run more tests on a wheel that is published already."""

    kind: Literal["retest"] = "retest"
    record: Record


Work = Annotated[MakeWheel | MakeSelfContained | Retest, Field(discriminator="kind")]


class WheelTests(Model):
    """How a job's wheel is to be tested, beyond the import test that every wheel gets."""

    command: str | None = None
    requires: tuple[RequirementText, ...] = ()  # of the command
    checkout: Artifact | None = None  # the files of the user's own project, for the command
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
        return self.replace(command=None, requires=(), checkout=None, extras=())


class OwnSettings(Model):
    """What a project of the user's own says about its build for one target."""

    recipe: Recipe
    limits: Limits
    tests: WheelTests
    cache_key: str  # of its folder or address, under which its compiles are kept


class Job(Model):
    """A release to build."""

    name: Name
    version: VersionText
    target: TargetName
    work: Work = MakeWheel()
    sdist: Artifact | None = None  # a local or private file; otherwise upstream's is used
    own: OwnSettings | None = None  # if that was made from a folder or a git address
    upstream_sha256: Sha256 | None = None  # which of upstream's sdists, where the index says
    from_private_index: bool = False  # as that sdist is, and not from upstream
    indexes: Indexes = Field(default_factory=Indexes)  # where it and its requirements come from
    tests: WheelTests = Field(default_factory=WheelTests)
    accel: bool = True
    skip_upstream_wheel: bool = False
    # Set for a remote worker, which must build with its coordinator's recipe and limits.
    recipe: Recipe | None = None
    limits: Limits | None = None
    checkpoint: Checkpoint | None = None  # set when the job comes back from waiting

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, values: Any) -> Any:
        """Read a job from a database before format 6, which did not name its kind of work."""
        match values:
            case {"checkpoint": {"basis": None, "attempts": [{"record": record}]}}:
                return values | {"work": Retest(record=record), "checkpoint": None}
            case {"self_contained": True}:
                return values | {"work": MakeSelfContained()}
        return values

    @property
    def is_self_contained(self) -> bool:
        if isinstance(self.work, Retest):
            return self.work.record.lock.bundled_from is not None
        return isinstance(self.work, MakeSelfContained)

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
        work = MakeSelfContained() if self.is_self_contained else MakeWheel()
        return self.replace(work=work, recipe=None, limits=None, checkpoint=None)

    def as_self_contained(self) -> "Job":
        """The job that makes this one's wheel self-contained."""
        return self.afresh().replace(work=MakeSelfContained(), skip_upstream_wheel=False)

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.target})"


class SdistJob(Model):
    """A project's folder to make an sdist of. Its version is not known until then."""

    name: Name
    target: TargetName
    indexes: Indexes
    accel: bool = True
    recipe: Recipe
    limits: Limits
    checkpoint: Checkpoint | None = None

    def __str__(self) -> str:
        return f"{self.name}'s sdist ({self.target})"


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
    failed_wheel: Artifact | None = None  # if it failed a test

    @property
    def has_private_inputs(self) -> bool:
        return self.job.has_private_sdist or bool(self.lock and self.lock.is_private)


class Needs(Model):
    """Not an outcome yet: build these first, then run the job again from its checkpoint."""

    jobs: tuple[Job, ...] = Field(min_length=1, max_length=500)
    checkpoint: Checkpoint | None = None
    for_tests: bool = False  # the wheel is made, and can be tested without these if need be
