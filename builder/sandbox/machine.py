"""What this machine can give to builds just now: Docker, disk and cores."""

import contextlib
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from builder import files
from builder.config import Settings, cores
from builder.errors import DockerError, Interrupted
from builder.sandbox import host
from builder.sandbox.engine import Engine
from builder.text import size
from builder.threads import thread_pool

SHARE_SECONDS = 2  # between looks at the other builds


class Machine:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self._weights: dict[int, int] = {}  # of the running jobs, by thread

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
        is_ready = all(map(host.can_run, self._settings.architectures))
        return None if is_ready else "QEMU is not registered"

    @contextlib.contextmanager
    def running_job(self) -> Iterator[None]:
        """Count this thread's job when cores are shared out, even before it has a container."""
        self.set_weight(1)
        try:
            yield
        finally:
            self._weights.pop(threading.get_ident(), None)

    def set_weight(self, weight: int) -> None:
        """Say how much this thread's job has to compile, once that is known."""
        self._weights[threading.get_ident()] = weight

    def core_share(self, weight: int) -> int:
        """How many compilers this thread's build may run now, given the others on this machine."""
        return self._share(threading.get_ident(), weight, is_running=False)

    def _share(self, job: int, weight: int, *, is_running: bool) -> int:
        ours = sum((self._weights | {job: weight}).values())
        total = max(ours, self._engine.weight_of_builds() + (0 if is_running else weight))
        return max(1, round(cores() * weight / total))

    @contextlib.contextmanager
    def sharing_cores(self, folder: Path, weight: int) -> Iterator[None]:
        """Keep the share of this thread's build up to date in a folder, for shims/cores.sh."""
        job, ended = threading.get_ident(), threading.Event()

        def publish(share: int) -> None:
            files.write(folder / "share", f"{share}\n" if share < cores() else "")

        def follow() -> None:
            while not ended.wait(SHARE_SECONDS):
                with contextlib.suppress(DockerError, Interrupted, OSError):
                    publish(self._share(job, weight, is_running=True))

        publish(self.core_share(weight))
        with thread_pool(1) as pool:
            pool.submit(follow)
            try:
                yield
            finally:
                ended.set()
