"""Runs a package's own build in the sandbox, once."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from builder import files
from builder.config import cores
from builder.diagnose.scan import LogScan, scan_log
from builder.errors import DockerError
from builder.keys import key_of
from builder.model import Cause, Lessons, Lock, Verdict
from builder.model.architecture import Processor
from builder.model.procedure import PROCEDURES
from builder.pipeline.build.native_tools import NativeTools, ToolChooser
from builder.pipeline.containers import Containers, limit_refusal
from builder.pipeline.inputs import Inputs
from builder.pipeline.lock_args import build_args, tree_mounts
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.build_requirements import satisfies
from builder.pipeline.plan.crates import Crates
from builder.pipeline.step_counter import StepCounter
from builder.resolve.sdist import Sdist
from builder.sandbox import Exit, Machine, Reply, Script, host
from builder.sandbox.replies import Finished, LimitMet, Message, NeedsEmulation, Requires
from builder.sandbox.script_args import CacheUse, Product
from builder.sandbox.toolchains.driver import Driver
from builder.text import one_line

_JOB_VARIABLES = (
    "BUILD_JOBS",
    "CARGO_BUILD_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "GRPC_PYTHON_BUILD_EXT_COMPILER_JOBS",
    "MAX_JOBS",
    "NPY_NUM_BUILD_JOBS",
)


@dataclass(frozen=True)
class Compilation:
    """A run of a package's build that came to its end."""

    failure: Verdict | None
    scan: LogScan  # of its part of the log
    log_start: int
    path: Path  # the product, as the backend made it
    filename: str | None  # as the build claims it; None if it left no file
    jobs: int
    native: NativeTools


class _StartAgain(Exception):
    """Stops the container as soon as there is something to learn from it."""

    def __init__(self, lessons: Lessons) -> None:
        self.lessons = lessons


@dataclass(frozen=True)
class Compiler:
    containers: Containers
    chooser: ToolChooser
    crates: Crates
    inputs: Inputs
    machine: Machine
    log: BuildLog
    scratch: Path
    compiles: Path | None = None  # where they outlast the job, as those of a user's project do
    adapt: Callable[[Script], Script] = field(default=lambda script: script)  # for a shell
    is_rebuild: bool = False  # then the lock is final, and no earlier compile is reused

    def compile(
        self, lock: Lock, contents: Sdist, lessons: Lessons, product: Product = "wheel"
    ) -> Compilation | Lessons:
        """Run `pip wheel` on a locked sdist. New lessons mean that it has to start again."""
        tools, target = self.chooser.choose(lock, lessons), lock.target
        image, cache = (
            self.containers.image(target, lock.layers.all),
            self._compile_cache(lock, tools),
        )
        mounts = self._mounts(lock) | tools.mounts | ({"/in/compile-cache": cache} if cache else {})
        jobs, start = self._jobs(lock, contents), self.log.position
        mounts["/in/cores"] = shares = self.scratch / "cores"
        output = files.partial(self.scratch / "raw")
        if lock.recipe.rust:
            self.log.note(f"Rust is {'for x86-64' if lock.cross_rust else 'emulated'}")
        self.log.note(f"building in {image} with {tools}, {jobs} at a time")
        archive = cache / f"{secrets.token_hex(8)}.tar" if cache else None
        use: CacheUse = "none" if not cache else "project" if self.compiles else "job"
        script = Script(
            "steps.build",
            target,
            image,
            build_args(lock, contents, tools, product=product, compile_cache=use),
            mounts,
            _environment(lock, jobs) | lock.environment,
            output,
            compile_cache=archive,
            interpreter=tools.interpreter,
            on_message=lambda message: self._learn(message, lock, tools, lessons),
            weight=contents.weight,
            processor=_processor(lock),
        )
        script = self.adapt(script)
        try:
            with self.log.phase("build"), self.machine.sharing_cores(shares, contents.weight):
                reply = self.containers.run(script, StepCounter())
        except _StartAgain as stop:
            return stop.lessons
        if reply.exit.stalled and not lessons.has_hung:
            self.log.announce("the build hung; starting it once more")  # QEMU may, if threads fork
            return lessons.replace(has_hung=True)

        if self.compiles and archive and product == "wheel" and not reply.exit.status:
            for older in {*archive.parent.iterdir()} - {archive}:  # it has all that was used
                files.remove(older)

        scan = scan_log(self.log.path, start)
        failure = scan.verdict() if reply.exit.status else None
        if failure and (limit := limit_refusal(_exit_of(reply, failure), self.containers.limits)):
            failure, scan = Verdict.of(limit).replace(evidence=scan.tail), LogScan()
        return Compilation(failure, scan, start, output, reply.filename, jobs, tools)

    def _learn(self, message: Message, lock: Lock, tools: NativeTools, lessons: Lessons) -> None:
        """Stop the build if its backend asks for more, or a native tool cannot go on."""
        if isinstance(message, Requires) and not self.is_rebuild:
            new = [line for line in message.lines[:200] if line not in lessons.asked]
            if not satisfies(lock, new):
                self.log.note(f"the backend asks for {', '.join(new)}")
                raise _StartAgain(lessons.replace(asked=(*lessons.asked, *new)))
        elif isinstance(message, NeedsEmulation) and message.tool in tools.tools:
            reason = one_line(message.reason, 200)
            self.log.announce(f"starting again, since native {message.tool} cannot go on: {reason}")
            raise _StartAgain(lessons.replace(emulated=(*lessons.emulated, message.tool)))

    def _jobs(self, lock: Lock, contents: Sdist) -> int:
        """Give a build every core, since the shims hold its compilers to its present share."""
        has_no_shim = lock.recipe.rust and not lock.cross_rust
        most = self.machine.core_share(contents.weight) if has_no_shim else cores()
        return min(most, lock.recipe.jobs or most)

    def _mounts(self, lock: Lock) -> dict[str, Path]:
        python = self.containers.python(lock.target, lock.layers.runtime)
        with self.log.phase("environment"):
            return {
                "/pip": self.containers.pip(python),
                "/env": self.containers.environment(python, lock.wheels),
                **tree_mounts(lock, self.inputs),
                **dict.fromkeys(lock.recipe.program_paths, self.containers.scripts.stand_in),
                **({"/crates": self.crates.folder(lock)} if lock.crates else {}),
            }

    def _compile_cache(self, lock: Lock, tools: NativeTools) -> Path | None:
        """The folder for what these native compilers make. Emulated ones have none."""
        driver = tools.tools.get(Driver.name)
        if driver is None or self.is_rebuild:
            return None
        if lock.recipe.waives_errors:  # gcc.sh would not see the warnings of a reused compile
            return None
        key = key_of(lock.sdist.name, lock.target.name, [deb.sha256 for deb in driver.debs])
        return files.make_dirs((self.compiles or self.scratch) / f"compile-cache-{key}")


def _processor(lock: Lock) -> Processor:
    architecture = lock.target.architecture
    if PROCEDURES[lock.procedure].builds_on_baseline:
        return architecture.baseline
    return Processor(qemu_cpu=architecture.board.qemu_cpu)


def _environment(lock: Lock, jobs: int) -> dict[str, str]:
    """The variables that follow from this machine or the procedure, and so are not in the lock."""
    environment = dict.fromkeys(_JOB_VARIABLES, str(jobs)) | {"MAKEFLAGS": f"-j{jobs}"}
    if host.runs(architecture := lock.target.architecture):
        environment["_PYTHON_HOST_PLATFORM"] = f"linux-{architecture.machine}"
    if PROCEDURES[lock.procedure].cython_apart:
        environment["_BUILDER_CYTHON_APART"] = "1"
    if PROCEDURES[lock.procedure].settles_cython_offsets:
        environment["_BUILDER_CYTHON_OFFSETS"] = "1"
    return environment


def _exit_of(reply: Reply, from_log: Verdict) -> Exit:
    """Complete a failed container's exit with any limit that its script or its log shows."""
    if reply.exit in (Exit(137), Exit(143)) and not reply.all(Finished):
        raise DockerError("The build's container was stopped from outside.", "Run it again.")
    if reply.exit.limit:
        return reply.exit
    reported: list[Cause] = [one.cause for one in reply.all(LimitMet)]
    if from_log.cause == Cause.DISK_LIMIT:
        reported.append(Cause.DISK_LIMIT)
    return Exit(reply.exit.status, next(iter(reported), None))
