"""What the steps of one job, or of one verification, have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.model.lock import Layer
from builder.model.recipe import Limits
from builder.model.target import Target
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.pipeline.log import BuildLog


@dataclass(frozen=True)
class Session:
    """Holds what the steps share."""

    context: BuildContext
    target: Target
    inputs: Inputs
    log: BuildLog
    limits: Limits
    scratch: Path
    accel: bool

    def image(self, layers: Sequence[Layer]) -> str:
        """Make the image of these layers if need be, saying so in the log."""
        with self.log.phase("image"):
            return self.inputs.image(layers, self.log.announce)
