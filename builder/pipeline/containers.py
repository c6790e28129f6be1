"""Runs one job's containers: within its limits, and with their output in its log."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.errors import Refusal
from builder.model import Artifact, Cause, Layer, Limits, Target
from builder.model.causes import LIMIT_SETTINGS
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.step_counter import StepCounter
from builder.sandbox import Environments, Exit, Images, Reply, Script
from builder.sandbox.environments import Interpreter
from builder.sandbox.scripts import Scripts
from builder.text import size


@dataclass(frozen=True)
class Containers:
    """Makes the images and environments that a script needs, and runs it."""

    images: Images
    environments: Environments
    scripts: Scripts
    inputs: Inputs
    limits: Limits
    log: BuildLog

    def image(self, target: Target, layers: Sequence[Layer]) -> str:
        """Make the image of these layers if need be, and return its tag."""
        fetch, trusted = self.inputs.deb, self.inputs.trusted
        with self.log.phase("image"):
            return self.images.ensure(target, layers, fetch, self.log.announce, trusted=trusted)

    def has_image(self, target: Target, layers: Sequence[Layer]) -> bool:
        return self.images.exists(target, layers, trusted=self.inputs.trusted)

    def python(self, target: Target, runtime: Layer) -> Interpreter:
        return Interpreter(target, self.image(target, [runtime]))

    def pip(self, python: Interpreter) -> Path:
        return self.environments.pip(python, self.inputs.artifact)

    def environment(self, python: Interpreter, wheels: Sequence[Artifact]) -> Path:
        """Make a build environment of these wheels, to mount at /env."""
        return self.environments.for_build(python, wheels, self.inputs.artifact)

    def run(self, script: Script, steps: StepCounter | None = None) -> Reply:
        return self.scripts.run(script, self.log.sink(self.limits.log, steps), self.limits)


def limit_refusal(ending: Exit, limits: Limits, what: str = "The build") -> Refusal | None:
    """Explain the limit that `what` met, if it met one."""
    if ending.limit is None:
        return None
    if ending.stalled:
        detail = f"{what} hung: it did nothing for five minutes."
        return Refusal(Cause.TIMEOUT, detail, "See what the end of its log was waiting for.")
    did = {
        Cause.TIMEOUT: f"ran past the time limit of {limits.time:g} s",
        Cause.OUT_OF_MEMORY: f"ran out of memory, with {size(limits.memory)} allowed",
        Cause.DISK_LIMIT: f"filled its {size(limits.disk)} of disk",
        Cause.LOG_LIMIT: f"wrote more than {size(limits.log)} of log",
        Cause.PROCESS_LIMIT: f"started more than {limits.processes} processes",
        Cause.WRONG_WHEEL: f"left several wheels, or one over {size(limits.wheel)}",
    }[ending.limit]
    setting = LIMIT_SETTINGS.get(ending.limit, "wheel")
    remedy = f"If it really needs more, raise limits.{setting} in the config or in a recipe."
    return Refusal(ending.limit, f"{what} {did}.", remedy)
