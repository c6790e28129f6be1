"""Runs a package's own build in the sandbox."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder import files
from builder.diagnose.rules import Finding
from builder.diagnose.scan import scan_log
from builder.errors import DockerError
from builder.keys import key_of
from builder.model.causes import Cause
from builder.model.job import Verdict
from builder.model.lock import Lock
from builder.model.procedure import PROCEDURES
from builder.model.target import ARCH
from builder.pipeline.build_plan import build_mounts, build_plan
from builder.pipeline.limits import limit_refusal
from builder.pipeline.native import NativeTools, choose_tools
from builder.pipeline.session import Session
from builder.pipeline.steps import StepCounter
from builder.resolve.sdist import Sdist
from builder.sandbox import host
from builder.sandbox.engine import Exit
from builder.sandbox.environments import Interpreter
from builder.sandbox.plans import Product
from builder.sandbox.scripts import Reply
from builder.sandbox.toolchains.gcc import Compilers
from builder.text import one_line

_JOB_VARIABLES = (
    "BUILD_JOBS",
    "CARGO_BUILD_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "GRPC_PYTHON_BUILD_EXT_COMPILER_JOBS",
    "MAX_JOBS",
    "NPY_NUM_BUILD_JOBS",
)
_REPORTED_LIMITS = (Cause.OUT_OF_MEMORY, Cause.DISK_LIMIT, Cause.PROCESS_LIMIT)


@dataclass(frozen=True)
class Compilation:
    """How one run of a package's build went."""

    exit: Exit
    path: Path  # the product, as the backend made it
    filename: str | None  # as the build claims it; None if it left no file
    log_start: int
    jobs: int
    native: NativeTools
    unmet: tuple[str, ...] = ()  # it was stopped because its backend asks for these


class _UnmetRequirements(Exception):
    """Stops the container as soon as its backend asks for more than the lock holds."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = tuple(lines)


class _NeedsEmulation(Exception):
    """Stops the container as soon as a native tool meets what it cannot do."""

    def __init__(self, tool: str, reason: object) -> None:
        self.tool, self.reason = tool, one_line(str(reason), 200)


def compile_sdist(
    session: Session,
    lock: Lock,
    contents: Sdist,
    *,
    is_met: Callable[[Sequence[str]], bool] = lambda lines: True,
    product: Product = "wheel",
    only_compilers: bool = False,
    share_compiles: bool = False,
) -> Compilation:
    """Run `pip wheel` on a locked sdist. `is_met` judges what the backend asks for.

    With `only_compilers`, no other tool runs natively. With `share_compiles`, slow compiles are
    kept for this session's later calls, and those of its earlier ones are reused.
    """
    context, log = session.context, session.log
    tools = choose_tools(session, lock, only_compilers=only_compilers)
    output, image = files.partial(session.scratch / "raw"), session.image(lock.layers.all)
    python = Interpreter(lock.target, session.image([lock.layers.runtime]))
    with log.phase("environment"):
        mounts = build_mounts(session, lock, image, python)
    cache = _compile_cache(session, tools) if share_compiles else None
    if cache:
        mounts["/in/compile-cache"] = cache
    share = context.machine.core_share(contents.weight)
    jobs = min(share, lock.recipe.jobs or share)
    environment = _machine_environment(jobs)
    if PROCEDURES[lock.procedure].cython_apart:
        environment["_BUILDER_CYTHON_APART"] = "1"

    def on_message(message: dict[str, Any]) -> None:
        if (tool := str(message.get("needs_emulation"))) in tools.stand_ins:
            raise _NeedsEmulation(tool, message.get("reason"))
        if isinstance(requires := message.get("requires"), list):
            lines = [str(line) for line in requires[:200]]
            if not is_met(lines):
                raise _UnmetRequirements(lines)

    if lock.recipe.rust:
        log.note("Rust is " + ("Debian's for x86-64" if lock.cross_rust else "the target's own"))
    has_hung = False
    while True:
        start = log.position
        log.note(f"building in {image} with {tools}, {jobs} at a time")
        plan = build_plan(lock, contents, tools, product=product, compile_cache=bool(cache))
        try:
            with log.phase("build"):
                reply = context.scripts.run(
                    "build",
                    lock.target,
                    image,
                    plan,
                    log=log.sink(session.limits.log, StepCounter()),
                    limits=session.limits,
                    mounts=mounts | tools.mounts,
                    environment=environment | tools.environment | lock.environment,
                    output=output,
                    cache=cache and cache / f"{start}.tar",
                    on_message=on_message,
                    weight=contents.weight,
                )
        except _UnmetRequirements as unmet:
            return Compilation(Exit(137), output, None, start, jobs, tools, unmet.lines)
        except _NeedsEmulation as stop:
            log.announce(f"starting again, since native {stop.tool} cannot go on: {stop.reason}")
            tools = tools.without(stop.tool)
            continue
        if has_hung or not reply.exit.stalled:
            filename = next(iter(reply.filenames), None)
            return Compilation(_exit_of(reply), output, filename, start, jobs, tools)
        log.announce("the build hung; starting it once more")  # QEMU does when threads fork
        has_hung = True


def diagnose_failure(
    session: Session, compilation: Compilation
) -> tuple[Verdict, tuple[Finding, ...]]:
    """Say why a build failed, from the limit that it met or else from its log."""
    scan = scan_log(session.log.path, compilation.log_start)
    verdict, ending = scan.verdict(), compilation.exit
    if ending.limit is None and verdict.cause == Cause.DISK_LIMIT:
        ending = Exit(ending.status, Cause.DISK_LIMIT)
    if refusal := limit_refusal(ending, session.limits):
        return Verdict.of(refusal).replace(evidence=scan.tail), ()
    return verdict, scan.findings


def _compile_cache(session: Session, tools: NativeTools) -> Path | None:
    """The session's folder for what these native compilers make. Emulated ones have none."""
    compilers = tools.stand_ins.get(Compilers.name)
    if compilers is None:
        return None
    key = key_of([deb.sha256 for deb in compilers.debs])
    return files.make_dirs(session.scratch / f"compile-cache-{key}")


def _machine_environment(jobs: int) -> dict[str, str]:
    """The variables that depend on this machine, and so are not in the lock."""
    environment = dict.fromkeys(_JOB_VARIABLES, str(jobs)) | {"MAKEFLAGS": f"-j{jobs}"}
    if host.runs_target_code():
        environment["_PYTHON_HOST_PLATFORM"] = f"linux-{ARCH.machine}"
    return environment


def _exit_of(reply: Reply) -> Exit:
    """Complete a container's exit with the limits that its script saw being met."""
    if reply.exit in (Exit(137), Exit(143)) and not reply.values("ended"):
        raise DockerError("The build's container was stopped from outside.", "Run it again.")
    if reply.exit.status and not reply.exit.limit:
        reported = (cause for cause in _REPORTED_LIMITS if cause in reply.values("limit"))
        return Exit(reply.exit.status, next(reported, None))
    return reply.exit
