"""What this machine can give to builds just now: Docker, disk and cores."""

import contextlib
import shutil
import threading
from collections.abc import Iterator

from builder import files
from builder.config import Settings, cores
from builder.errors import DockerError
from builder.sandbox import host
from builder.sandbox.engine import Engine
from builder.text import size


class Machine:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self._threads_with_jobs: set[int] = set()

    def low_disk(self) -> str | None:
        """Say which disk is below `storage.min_free`, if one is."""
        for path in (self._settings.data_dir, self._settings.cache_dir):
            free = shutil.disk_usage(files.make_dirs(path)).free
            if free < self._settings.storage.min_free:
                return f"the disk of {path} has only {size(free)} free"
        return None

    def cannot_build(self) -> str | None:
        """Say why no container can run, if none can."""
        try:
            self._engine.version()
        except DockerError:
            return "Docker is not answering"
        return None if host.emulator() or host.runs_target_code() else "QEMU is not registered"

    @contextlib.contextmanager
    def running_job(self) -> Iterator[None]:
        """Count this thread's job when cores are shared out, even before it has a container."""
        self._threads_with_jobs.add(threading.get_ident())
        try:
            yield
        finally:
            self._threads_with_jobs.discard(threading.get_ident())

    def core_share(self) -> int:
        """How many compilers one build may run, given the other builds on this machine."""
        ours = len(self._threads_with_jobs | {threading.get_ident()})
        return max(1, cores() // max(ours, self._engine.builds_running() + 1))
