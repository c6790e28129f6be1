"""Runs one job's containers: within its limits, and with their output in its log."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.model.artifacts import Artifact
from builder.model.lock import Layer
from builder.model.recipe import Limits
from builder.model.target import Target
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog
from builder.pipeline.step_counter import StepCounter
from builder.sandbox.environments import Environments, Interpreter
from builder.sandbox.images import Images
from builder.sandbox.scripts import Reply, Script, Scripts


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
