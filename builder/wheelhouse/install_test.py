"""Installs a set of wheels offline in a clean container, as the board would, and tests it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.diagnose.scan import scan_log
from builder.errors import Refusal
from builder.keys import key_of
from builder.model import Cause, Target
from builder.pipeline.assembly import Pipeline, Progress
from builder.pipeline.log import BuildLog
from builder.pipeline.plan.source import Source
from builder.pipeline.test.tester import command_args, command_failure
from builder.resolve import metadata
from builder.sandbox import ProcessLock, Reply, Script, Targets
from builder.sandbox.replies import Finished
from builder.sandbox.script_args import InstallArgs
from builder.text import one_line
from builder.upstream import Cache
from builder.wheelhouse.folder import HouseWheel, apt_packages, pins_text


@dataclass(frozen=True)
class SmokeTest:
    """A command to run once everything is installed."""

    command: str
    wheels: Sequence[HouseWheel]  # those that only the command needs
    source: Source | None


@dataclass(frozen=True)
class InstallTest:
    target: Target
    settings: Settings
    pipeline: Pipeline
    targets: Targets
    cache: Cache
    process: ProcessLock
    progress: Progress

    @property
    def log_path(self) -> Path:
        return self.settings.data_dir / "logs" / self.target.name / "_wheelhouse" / "test.log"

    def run(
        self, wheels: Sequence[HouseWheel], passed: str | None, smoke: SmokeTest | None, whole: bool
    ) -> str:
        """Return a key of this set of wheels. Raises Refusal unless it installs and passes.

        With no command to run, a set is not tried again if it has passed, or its key is `passed`.
        `whole` says that the wheels' own requirements are among them.
        """
        hashes = sorted(wheel.sha256 for wheel in wheels)
        key = key_of(self.target.key, whole, apt_packages(wheels), hashes)
        if smoke or (wheels and passed != key and not self.cache.recall(f"installs-{key}")):
            self.progress("installing the wheelhouse offline in a clean container")
            files.remove(self.log_path)
            with BuildLog(self.log_path, self.progress) as log:
                self._judge(self._install(wheels, smoke, whole, log))
            self.cache.remember(f"installs-{key}", b"yes")
        return key

    def _install(
        self, wheels: Sequence[HouseWheel], smoke: SmokeTest | None, whole: bool, log: BuildLog
    ) -> Reply:
        target, extra = self.target, smoke.wheels if smoke else ()
        inputs = self.pipeline.inputs(target)
        containers = self.pipeline.containers(inputs, self.settings.limits, log)
        implied = target.implied_packages if self.settings.self_contained else ()
        layers = self.targets.layers(target, [*apt_packages([*wheels, *extra]), *implied])
        image = containers.image(target, layers)
        test, mounts = command_args(smoke.command, smoke.source, inputs) if smoke else (None, {})
        mounts["/pip"] = containers.pip(containers.python(target, layers[0]))
        args = InstallArgs(whole=whole, no_deps=not whole or _names_addresses(wheels), test=test)

        with self.process.scratch() as staged:
            files.write(staged / "requirements.txt", pins_text(wheels))
            for wheel in wheels:
                files.link(wheel.path, staged / wheel.filename)
            for wheel in extra:
                files.link(wheel.path, staged / "for-tests" / wheel.filename)
            mounts["/wheelhouse"] = staged
            return containers.run(Script("steps.install_test", target, image, args, mounts))

    def _judge(self, reply: Reply) -> None:
        if not reply.exit.status:
            return
        tail = scan_log(self.log_path).tail
        if reply.all(Finished):
            raise command_failure(reply.exit, self.settings.limits, tail)
        said = one_line(" ".join(tail[-4:]), 800)
        raise Refusal(Cause.INSTALL_FAILED, f"The wheelhouse does not install offline: {said}")


def _names_addresses(wheels: Sequence[HouseWheel]) -> bool:
    """Whether a wheel requires another by its address, which pip would follow even offline."""
    stated = (metadata.parse(metadata.wheel_metadata(wheel.path)) for wheel in wheels)
    return any(requirement.url for one in stated for requirement in one.requires)
