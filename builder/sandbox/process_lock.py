"""Which processes are alive: each holds a file lock, which the kernel drops however it ends."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from builder import files
from builder.keys import key_of


class ProcessLock:
    """This process's identity in a data directory, and its scratch space there."""

    def __init__(self, data_dir: Path) -> None:
        self.id = secrets.token_hex(8)
        self.home = key_of(str(data_dir.resolve()))
        self.root = data_dir / "run"
        self._held = contextlib.ExitStack()
        with files.locked(self.root / "registry"):
            self._held.enter_context(files.locked(self.root / f"{self.id}.lock"))

    def alive(self, owner: str) -> bool:
        """Whether the process with this id still runs."""
        path = self.root / f"{owner}.lock"
        if not path.exists():
            return False
        with files.locked(path, wait=False, shared=True) as free:
            return not free

    def _others(self) -> list[bool]:
        return [self.alive(path.stem) for path in self.root.glob("*.lock") if path.stem != self.id]

    def has_dead(self) -> bool:
        return not all(self._others())

    def others_alive(self) -> bool:
        return any(self._others())

    def clear_dead(self) -> None:
        """Remove the locks and scratch space of dead processes."""
        with files.locked(self.root / "registry"):
            for path in self.root.glob("*.lock"):
                if not self.alive(path.stem):
                    files.remove(self.root / path.stem)
                    path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make a temporary folder, which a later process removes if this one is killed."""
        path = files.make_dirs(self.root / self.id / secrets.token_hex(6))
        try:
            yield path
        finally:
            files.remove(path)

    def close(self) -> None:
        files.remove(self.root / self.id)
        (self.root / f"{self.id}.lock").unlink(missing_ok=True)
        self._held.close()
