"""Puts together the parts of each job, and gives each part the services that it uses."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from builder import __version__, files
from builder.diagnose.completeness import Completeness
from builder.diagnose.downloads import Downloads
from builder.diagnose.foresight import Foresight
from builder.diagnose.headers import Headers
from builder.diagnose.old_c import Declarer
from builder.diagnose.reference import Reference
from builder.diagnose.repairs import Repairer
from builder.model import Acceleration, Checkpoint, Indexes, Limits, Recipe, Record, Target
from builder.model.job import Job, MakeSelfContained, MakeWheel, Needs, Retest, SdistJob, WheelTests
from builder.pipeline.build.attempt import Output, SdistBuilder, WheelOutput
from builder.pipeline.build.bundle import Bundler, SelfContainedBuilder
from builder.pipeline.build.compile import Compiler
from builder.pipeline.build.native_tools import ToolChooser
from builder.pipeline.build.normalise import Normaliser
from builder.pipeline.build_services import BuildServices
from builder.pipeline.containers import Containers
from builder.pipeline.inputs import Inputs, InputsFolder, ServedInputs
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.build_requirements import BuildRequirements
from builder.pipeline.plan.crates import Crates
from builder.pipeline.plan.planner import Planner
from builder.pipeline.plan.source import Source, find_source
from builder.pipeline.test.clean_container import CleanContainer
from builder.pipeline.test.dependencies import DependencyFinder
from builder.pipeline.test.import_test import ImportTest
from builder.pipeline.test.tester import RetestSteps, WheelTester
from builder.pipeline.verify.rebuild import Rebuilder
from builder.resolve.built_wheels import Built
from builder.resolve.sdist_text import SdistText
from builder.upstream import Cache, PackageIndex

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Workspace:
    """Where the caller wants a job's files, and how it wants to hear of progress."""

    log: Path
    scratch: Path
    progress: Progress = lambda text: None
    kept: Sequence[InputsFolder] = ()  # more places to look for inputs

    @property
    def output(self) -> Path:
        return self.scratch / "output"


class Steps(Protocol):
    """Does one kind of work, a step at a time."""

    def start(self) -> Checkpoint: ...

    def step(self, state: Checkpoint) -> Checkpoint | Needs: ...


@dataclass(frozen=True)
class JobParts:
    source: Source
    builder: Steps
    tester: WheelTester
    second_builder: Rebuilder | None  # if a new wheel is to be built twice
    cache: Cache  # which holds the wheels that they make


class Pipeline:
    """Makes the parts for each job, rebuild or test of one process."""

    def __init__(self, services: BuildServices) -> None:
        self._all = services

    def build_if_gone(self, job: Job) -> Job:
        """Have a wheel built anew if it was only to be tested, and this machine lacks it."""
        work = job.work
        is_gone = isinstance(work, Retest) and not self._all.cache.find(work.record.untagged_sha256)
        return job.replace(work=job.afresh().work) if is_gone else job

    def inputs(
        self,
        target: Target,
        index: PackageIndex | None = None,
        kept: Sequence[InputsFolder] = (),
        *,
        trusted: bool = True,
    ) -> Inputs:
        s, places = self._all, [self._all.settings.data_dir / "inputs", *kept]
        index = index or s.index
        return Inputs(target, s.cache, s.http, index, s.debian, s.sources, places, trusted)

    def inputs_of(self, target: Target, indexes: Indexes) -> Inputs:
        return self.inputs(target, self._all.index.following(indexes))

    def source(self, job: Job) -> Source:
        """Fetch and read a job's sdist. Raises Refusal if it cannot be built."""
        inputs = self.inputs_of(self._all.targets.get(job.target), job.indexes)
        return find_source(job, inputs, self._all.recipes.for_job(job)[1].disk)

    def tests_for(self, job: Job) -> WheelTests:
        return self._all.recipes.tests_for(job)

    @contextlib.contextmanager
    def open_log(self, job: Job | SdistJob, workspace: Workspace) -> Iterator[BuildLog]:
        """Count a job as running, and give it a log."""
        with (
            self._all.machine.running_job(),
            self._all.cache.in_use(),
            BuildLog(workspace.log, workspace.progress) as log,
        ):
            log.note(f"version {__version__} starts on {job}")
            if isinstance(job, SdistJob) or job.has_private_sdist:
                log.mark_private(f"a private sdist of {job.name}")
            yield log

    def parts_for(self, job: Job, built: Built, workspace: Workspace, log: BuildLog) -> JobParts:
        """Fetch a job's sdist, and make the parts for its kind of work."""
        s, parts = self._all, self.shared_parts(job, workspace, log)
        with log.phase("fetch"):
            source = find_source(job, parts.inputs, parts.limits.disk)
        tester = parts.tester(source, self.tests_for(job), built)
        builder: Steps
        match job.work:
            case Retest(record=record):
                return JobParts(source, RetestSteps(record), tester, None, s.cache)
            case MakeSelfContained():
                builder = SelfContainedBuilder(job, built, parts.bundler, tester, s.index)
            case MakeWheel():
                builder = parts.wheel_builder(job, source, tester, built)
        second_builder = parts.rebuilder if s.settings.build_twice else None
        return JobParts(source, builder, tester, second_builder, s.cache)

    @contextlib.contextmanager
    def rebuilder(
        self, record: Record, kept: Sequence[InputsFolder], progress: Progress, *, trusted: bool
    ) -> Iterator[Rebuilder]:
        """Get ready to rebuild a record. It is `trusted` if this data directory made it."""
        s, (target, name, version) = self._all, record.release
        files.remove(path := s.settings.data_dir / "logs" / target / name / f"{version}-verify.log")
        served = [ServedInputs(f"{record.index_url}inputs/")] if record.index_url else []
        inputs = self.inputs(record.lock.target, kept=[*kept, *served], trusted=trusted)
        _, limits = s.recipes.merged(*record.release)
        with s.cache.in_use(), BuildLog(path, progress) as log, s.process.scratch() as scratch:
            containers = self.containers(inputs, limits, log)
            yield SharedParts(s, containers, scratch, s.settings.accel).rebuilder

    def containers(self, inputs: Inputs, limits: Limits, log: BuildLog) -> Containers:
        s = self._all
        return Containers(s.images, s.environments, s.scripts, inputs, limits, log)

    def shared_parts(self, job: Job | SdistJob, space: Workspace, log: BuildLog) -> "SharedParts":
        s, (recipe, limits) = self._all, self._all.recipes.for_job(job)
        if recipe.private:
            log.mark_private("a private recipe")
        index = s.index.following(job.indexes, log.mark_private)
        inputs = self.inputs(s.targets.get(job.target), index, space.kept)
        compiles = s.cache.compiles(job.own.cache_key) if isinstance(job, Job) and job.own else None
        return SharedParts(
            s, self.containers(inputs, limits, log), space.scratch, job.accel, compiles
        )


class SharedParts:
    """The parts that every kind of work draws on. They have one target and one log."""

    def __init__(
        self,
        s: BuildServices,
        box: Containers,
        scratch: Path,
        accel: bool,
        compiles: Path | None = None,
    ) -> None:
        inputs, log = box.inputs, box.log
        self._all, self._box, self.inputs, self.limits = s, box, inputs, box.limits
        chooser = ToolChooser(s.toolchains, box, Acceleration.FULL if accel else Acceleration.NONE)
        self._crates = Crates(box, s.engine, inputs, s.http, s.cache, log, s.settings.crates_url)
        self._compiler = Compiler(
            box, chooser, self._crates, inputs, s.machine, log, scratch, compiles
        )
        self.normaliser = Normaliser(box, s.utilities, log)
        self.bundler = Bundler(box, chooser, inputs, s.targets, s.debian, s.cache, log, scratch)
        again = dataclasses.replace(self._compiler, is_rebuild=True)
        self.rebuilder = Rebuilder(again, self.normaliser, self.bundler, box, inputs, s.cache, log)

    def builder(
        self, job: Job | SdistJob, source: Source, output: Output, built: Built
    ) -> SdistBuilder:
        s, inputs, log = self._all, self.inputs, self._box.log
        s.machine.set_weight(source.contents.weight)
        required = BuildRequirements(inputs.target, inputs.index, s.recipes, inputs, built)
        planner = Planner(required, self._crates, s.targets, inputs, log, s.settings.strip)
        downloads = Downloads(source.contents, s.sources.allows)
        declarer, text = Declarer(source.contents, Headers(inputs.deb)), SdistText(source.contents)
        repairer = Repairer(text, source.date, s.debian, s.targets, downloads, declarer, s.cache)
        recipe, most = s.recipes.for_job(job)[0], s.settings.repairs
        return SdistBuilder(source, recipe, planner, self._compiler, output, repairer, most, log)

    def wheel_builder(
        self, job: Job, source: Source, tester: WheelTester, built: Built
    ) -> SdistBuilder:
        """Make the builder of a wheel, which goes by upstream's own where there is one."""
        s, inputs, log, sdist = self._all, self.inputs, self._box.log, source.contents
        target, text = inputs.target, SdistText(sdist)
        upstreams = source.project.release(job.version) if source.project else ()
        reference, contents = Reference(upstreams, target, inputs.index), s.debian.contents(target)
        check = Completeness(reference, text, contents, s.debian.archive(target))
        headers = Headers(inputs.deb)
        output = WheelOutput(
            sdist, self.normaliser, headers, check, self.bundler, tester, s.index, s.cache, log
        )
        builder = self.builder(job, source, output, built)
        with log.phase("look up"):
            foreseen = Foresight(reference, text, contents, s.targets).packages(builder.recipe)
        if foreseen and job.checkpoint is None:
            log.note(f"it is seen to need {', '.join(foreseen)}")
        return dataclasses.replace(builder, recipe=builder.recipe.merge(Recipe(apt=foreseen)))

    def tester(self, source: Source, tests: WheelTests, built: Built) -> WheelTester:
        s, inputs, log = self._all, self.inputs, self._box.log
        target, contents = inputs.target, s.debian.contents(inputs.target)
        finder = DependencyFinder(target, tests, inputs.index, s.cache, contents, built, s.recipes)
        clean = CleanContainer(target, s.targets, self._box, s.environments, log)
        imports = ImportTest(target, source.contents, clean, finder, inputs, contents, s.cache, log)
        return WheelTester(tests, source, finder, imports, clean, inputs, self.limits, log)
