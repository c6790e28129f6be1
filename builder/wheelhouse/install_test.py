"""Installs a set of wheels offline in a clean container, as the board would, and tests it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from builder import files
from builder.diagnose.scan import scan_log
from builder.errors import Refusal
from builder.keys import key_of
from builder.model.causes import Cause
from builder.model.target import Target
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.source import Source
from builder.pipeline.verdicts import command_failure
from builder.resolve import metadata
from builder.sandbox.environments import Interpreter
from builder.sandbox.plans import CommandPlan, OfflinePlan, SourcePlan
from builder.sandbox.scripts import Reply
from builder.text import one_line
from builder.wheelhouse.folder import HouseWheel, apt_packages, pins_text


@dataclass(frozen=True)
class SmokeTest:
    """A command to run once everything is installed."""

    command: str
    wheels: Sequence[HouseWheel]  # those that only the command needs
    source: Source | None


class InstallTest:
    def __init__(
        self, context: BuildContext, target: Target, progress: Callable[[str], None], *, whole: bool
    ) -> None:
        """`whole` says that the wheels' own requirements are among them."""
        self._context, self._target, self._progress, self._whole = context, target, progress, whole
        self.log_path = (
            context.settings.data_dir / "logs" / target.name / "_wheelhouse" / "test.log"
        )

    def run(self, wheels: Sequence[HouseWheel], passed: str | None, smoke: SmokeTest | None) -> str:
        """Return a key of this set of wheels. Raises Refusal unless it installs and passes.

        With no command to run, a set is not tried again if it has passed, or its key is `passed`.
        """
        hashes = sorted(wheel.sha256 for wheel in wheels)
        key = key_of(self._target.key, self._whole, apt_packages(wheels), hashes)
        cache = self._context.cache
        if smoke or (wheels and passed != key and not cache.recall(f"installs-{key}")):
            self._progress("installing the wheelhouse offline in a clean container")
            files.remove(self.log_path)
            with contextlib.closing(BuildLog(self.log_path)) as log:
                self._judge(self._install(wheels, smoke, log))
            cache.remember(f"installs-{key}", b"yes")
        return key

    def _install(
        self, wheels: Sequence[HouseWheel], smoke: SmokeTest | None, log: BuildLog
    ) -> Reply:
        context, target = self._context, self._target
        inputs, extra = Inputs(context, target), smoke.wheels if smoke else ()
        implied = target.implied_packages if context.settings.self_contained else ()
        layers = context.targets.layers(target, [*apt_packages([*wheels, *extra]), *implied])
        image = inputs.image(layers, self._progress)
        python = Interpreter(target, inputs.image(layers[:1], self._progress))
        mounts, test = {"/pip": context.environments.pip(python, inputs.artifact)}, None
        if smoke:
            test = CommandPlan(command=smoke.command, source=None)
            if source := smoke.source:
                test["source"] = SourcePlan(zip=source.contents.is_zip, top=source.contents.top)
                mounts["/in/sdist"] = inputs.artifact(source.artifact)
        with context.process.scratch() as staged:
            files.write(staged / "requirements.txt", pins_text(wheels))
            for wheel in wheels:
                files.link(wheel.path, staged / wheel.filename)
            for wheel in extra:
                files.link(wheel.path, staged / "for-tests" / wheel.filename)
            limits, no_deps = context.settings.limits, not self._whole or _names_addresses(wheels)
            return context.scripts.run(
                "offline",
                target,
                image,
                OfflinePlan(whole=self._whole, no_deps=no_deps, test=test),
                log=log.sink(limits.log),
                limits=limits,
                mounts=mounts | {"/wheelhouse": staged},
            )

    def _judge(self, reply: Reply) -> None:
        if not reply.exit.status:
            return
        tail = scan_log(self.log_path).tail
        if reply.values("installed"):
            raise command_failure(reply.exit, self._context.settings.limits, tail)
        said = one_line(" ".join(tail[-4:]), 800)
        raise Refusal(Cause.INSTALL_FAILED, f"The wheelhouse does not install offline: {said}")


def _names_addresses(wheels: Sequence[HouseWheel]) -> bool:
    """Whether a wheel requires another by its address, which pip would follow even offline."""
    stated = (metadata.parse(metadata.wheel_metadata(wheel.path)) for wheel in wheels)
    return any(requirement.url for one in stated for requirement in one.requires)
