"""From a lock to a tested wheel: compile, audit, normalise, load."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder import __version__, files
from builder.errors import DockerError, Interrupted, MachineError, Refusal
from builder.model import ImportResult, Limits, Lock, Provenance, Record, now
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.workshop import Workshop
from builder.resolve.sdist import Sdist
from builder.sandbox import host, native
from builder.sandbox.engine import Exit
from builder.sandbox.environments import Environments
from builder.sandbox.images import Layers
from builder.sandbox.scripts import Reply
from builder.text import one_line, size
from builder.wheels.audit import Contents, audit

_ALWAYS_THERE = {"libc6", "libgcc-s1"}
_JOB_VARIABLES = (
    "BUILD_JOBS",
    "CARGO_BUILD_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "MAX_JOBS",
    "NPY_NUM_BUILD_JOBS",
)


class BuildFailed(Exception):
    """The package's build ended badly. The log, or the limit that it met, says why."""

    def __init__(self, exit: Exit) -> None:
        self.exit = exit


@dataclass(frozen=True)
class Product:
    path: Path
    filename: str
    contents: Contents
    owners: dict[str, str]  # library to Debian package
    provenance: Provenance


@dataclass
class Steps:
    workshop: Workshop
    inputs: Inputs
    log: BuildLog
    limits: Limits
    scratch: Path
    accel: bool
    # How the latest compile ran, which decides whether a repair can change anything.
    jobs: int = 1
    tools: native.NativeTools | None = None

    def image(self, layers: Layers) -> str:
        with self.log.phase("image"):
            images = self.workshop.images
            return images.ensure(self.inputs.target, layers, self.inputs.deb, self.log.announce)

    def sandbox(
        self,
        lock: Lock,
        sdist: Sdist,
        output: Path,
        on_requires: Callable[[list[str]], None] = lambda lines: None,
        *,
        metadata_only: bool = False,
    ) -> Reply:
        """Run the package's own code. Its wheel, or only its metadata, goes to `output`."""
        image, plain = self.image(lock.layers), self.image(lock.layers[:2])
        recipe, scripts = lock.recipe, self.workshop.scripts
        with self.log.phase("environment"):
            environments = Environments(scripts, lock.target, plain, self.inputs.artifact)
            mounts = {
                "/in/sdist": self.inputs.artifact(lock.sdist),
                "/pip": environments.pip(),
                "/env": environments.environment(lock.wheels),
            }
            if lock.crates:
                mounts["/crates"] = self.inputs.crates(lock.crates, image)
            shim = native.shim_settings(lock)
            self.tools = self._native_tools(lock, plain)
            if self.tools:
                mounts["/native"] = self.tools.path
                shim |= self.tools.shim
        share = self.workshop.core_share()
        self.jobs = min(share, recipe.jobs or share)
        machine = dict.fromkeys(_JOB_VARIABLES, str(self.jobs)) | {"MAKEFLAGS": f"-j{self.jobs}"}
        if host.runs_arm_itself():
            machine["_PYTHON_HOST_PLATFORM"] = "linux-armv7l"
        _, backend, backend_path = sdist.build_system()
        plan = {
            "name": lock.sdist.name,
            "zip": sdist.is_zip,
            "top": sdist.top,
            "locked_modes": sdist.locked_modes,
            "epoch": lock.epoch,
            "backend": backend,
            "backend_path": backend_path,
            "config_settings": recipe.config_settings,
            "patches": recipe.patches,
            "cythonize": recipe.cythonize,
            "crates": {f"{crate.name}-{crate.version}": crate.sha256 for crate in lock.crates},
            "gcc": lock.target.gcc,
            "shim": shim,
            "metadata_only": metadata_only,
        }

        def on_message(message: dict[str, Any]) -> None:
            if isinstance(lines := message.get("requires"), list):
                on_requires([str(line) for line in lines[:200]])

        mode = "native" if self.tools or host.runs_arm_itself() else "emulated"
        self.log.note(f"building in {image} with {mode} compilers, {self.jobs} at a time")

        def run() -> Reply:
            return scripts.run(
                "build",
                lock.target,
                image,
                plan,
                log=self.log.sink(self.limits.log),
                limits=self.limits,
                mounts=mounts,
                environment=machine | lock.environment,
                output=output,
                on_message=on_message,
            )

        with self.log.phase("build"):
            reply = run()
            if reply.exit.limit == "stalled":  # QEMU does, now and then, when threads fork
                self.log.announce("the build hung; starting it once more")
                reply = run()
        if reply.exit in (Exit(137), Exit(143)) and not reply.values("ended"):
            raise DockerError("The build's container was stopped from outside.", "Run it again.")
        if reply.exit.status:
            known = ("out-of-memory", "disk-limit", "process-limit")
            reported = next((cause for cause in known if cause in reply.values("limit")), None)
            raise BuildFailed(Exit(reply.exit.status, reply.exit.limit or reported))
        if not reply.filenames:
            raise Refusal("wrong-wheel", "The build ended without leaving a wheel.")
        return reply

    def _native_tools(self, lock: Lock, image: str) -> native.NativeTools | None:
        if not (self.accel and lock.recipe.accel) or host.runs_arm_itself():
            return None
        try:
            return native.prepare(self.workshop.settings, self.workshop.scripts, lock, image)
        except Interrupted:
            raise
        except (native.Unavailable, MachineError, Refusal) as reason:
            self.log.announce(f"using emulated compilers: {reason}")
            return None

    def produce(
        self,
        lock: Lock,
        sdist: Sdist,
        on_requires: Callable[[list[str]], None] = lambda lines: None,
    ) -> Product:
        raw, final = files.partial(self.scratch / "raw"), files.partial(self.scratch / "final")
        filename = self.sandbox(lock, sdist, raw, on_requires).filenames[0]
        has_code = any(path.endswith(".py") and path != "setup.py" for path in sdist.paths)

        def checked(path: Path) -> Contents:
            with self.log.phase("audit"):
                name, version = lock.sdist.name, lock.sdist.version
                return audit(path, filename, name, version, lock.target, may_be_empty=not has_code)

        contents = checked(raw)
        plan = {
            "dist_info": contents.dist_info,
            "epoch": lock.epoch,
            "strip": [path for path, one in contents.arm.items() if lock.strip and one.has_debug],
            "libraries": contents.libraries,
        }
        image, mounts = self.image(lock.layers), {"/in/wheel": raw}
        with self.log.phase("normalise"):
            scripts = self.workshop.scripts
            reply = scripts.run_trusted("finish", lock.target, image, plan, mounts, final)
        raw.unlink()
        provenance = Provenance(
            at=now(),
            builder=__version__,
            host=platform.machine(),
            qemu=host.qemu_version(),
            native_tools=self.tools.debs if self.tools else (),
            jobs=self.jobs,
        )
        return Product(final, filename, checked(final), reply.values("owners")[0], provenance)

    def load(self, lock: Lock, product: Product) -> tuple[ImportResult, ...]:
        """Import what the wheel holds, with only Python and its runtime packages at hand."""
        target, items = lock.target, product.contents.to_load(lock.target)
        if not items:
            return ()
        present = {deb.name for deb in lock.layers[0]}
        wanted = tuple(name for name in apt_runtime(product) if name not in present)
        extra = self.workshop.layers(target, wanted)[1] if wanted else ()
        image = self.image([lock.layers[0], extra])
        plan = {"items": items, "libraries": [i["path"] for i in items if not i["module"]]}
        with self.log.phase("import test"):
            reply = self.workshop.scripts.run(
                "imports",
                target,
                image,
                plan,
                log=self.log.sink(self.limits.log),
                limits=self.limits,
                mounts={"/in/wheel": product.path},
            )
        answers = [message for message in reply.messages if "module" in message]
        results = tuple(
            ImportResult(
                module=str(item["module"] or item["path"]),
                result=answer["result"] if answer.get("result") in ("ok", "noted") else "broken",
                detail=one_line(str(answer.get("detail", ""))),
            )
            for item, answer in zip(items, answers, strict=False)
        )
        for one in results:
            self.log.note(f"loading {one.module}: {one.result} {one.detail}")
        if len(results) < len(items):
            how = reply.exit.limit or f"exit status {reply.exit.status}"
            raise Refusal("import-error", f"Loading the wheel's modules did not finish ({how}).")
        broken = [one for one in results if one.result == "broken"]
        if not broken and all(one.detail.startswith("SyntaxError") for one in results):
            broken = list(results)
        if broken:
            raise Refusal(
                "import-error",
                f"The module {broken[0].module} does not load: {broken[0].detail}",
                "If a library is missing from the link, add it to `ldflags` in a recipe.",
                subject=broken[0].module,
            )
        return results

    def limit_refusal(self, cause: str) -> Refusal:
        limits = self.limits
        if cause == "stalled":
            detail = "The build hung: it did nothing for five minutes, twice."
            return Refusal("timeout", detail, "See what the end of its log was waiting for.")
        what, setting = {
            "timeout": (f"ran past the time limit of {limits.time:g} s", "time"),
            "out-of-memory": (f"ran out of memory, with {size(limits.memory)} allowed", "memory"),
            "disk-limit": (f"filled its {size(limits.disk)} of disk", "disk"),
            "log-limit": (f"wrote more than {size(limits.log)} of log", "log"),
            "process-limit": (f"started more than {limits.processes} processes", "processes"),
            "wrong-wheel": (f"left several wheels, or one over {size(limits.wheel)}", "wheel"),
        }[cause]
        remedy = f"If it really needs more, raise limits.{setting} in the config or in a recipe."
        return Refusal(cause, f"The build {what}.", remedy)


def apt_runtime(product: Product) -> tuple[str, ...]:
    return tuple(sorted(set(product.owners.values()) - _ALWAYS_THERE))


def record_of(lock: Lock, product: Product, imports: Sequence[ImportResult] = ()) -> Record:
    digest = files.sha256(product.path)
    rust = lock.target.rust_packages if lock.recipe.rust else ()
    noted = (one for one in imports if one.result == "noted")
    notes = [f"{one.module} did not import in the test: {one.detail}" for one in noted]
    return Record(
        name=lock.sdist.name,
        version=lock.sdist.version,
        target=lock.target.name,
        filename=product.filename,
        sha256=digest,
        untagged_filename=product.filename,
        untagged_sha256=digest,
        lock=lock,
        apt_build=tuple(sorted({*lock.recipe.apt, *rust})),
        apt_runtime=apt_runtime(product),
        files=product.contents.files,
        sections=product.contents.sections,
        imports=tuple(imports),
        warnings=(*product.contents.warnings, *notes[:5]),
        built=product.provenance,
    )
