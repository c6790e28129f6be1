"""What the daemon needs of whoever runs its jobs: this machine, or remote workers."""

from collections.abc import Collection
from typing import Protocol


class Executor(Protocol):
    def fill(self, targets: Collection[str]) -> None:
        """Claim and start as many jobs as there is room for."""

    def unusable(self) -> str | None:
        """Say why nothing can be built just now, if that is so."""

    def stop(self) -> None:
        """Stop, and leave unfinished jobs to be taken up again."""
