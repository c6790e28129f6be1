"""Containers: created locked down, watched against their limits, and always removed.

Each has no network, no capabilities and a read-only root, and runs as `nobody`. No host path is
mounted writable: its only disk is memory, and what it makes leaves as a stream with a cap.
"""

from __future__ import annotations

import contextlib
import math
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from builder.errors import DockerError, Interrupted
from builder.model import Architecture, Cause, Limits
from builder.sandbox import host, remedies
from builder.sandbox.process_lock import ProcessLock
from builder.text import one_line

if TYPE_CHECKING:
    from docker import APIClient

Sink = Callable[[bytes], None]
GRACE = 10  # seconds between our deadline and the container's own
STALL_SAMPLES, SAMPLE_SECONDS = 5, 60  # with no network or input, an idle container is stuck
# Enough to give files their owners and modes, and for a package's script to drop its privileges.
_FOR_DPKG = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETGID", "SETUID"]


@dataclass(frozen=True)
class Run:
    """One command to run in a new container."""

    image: str
    architecture: Architecture
    command: Sequence[str]
    mounts: Mapping[str, Path] = field(default_factory=dict)  # all read-only
    environment: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    role: str = "tool"
    # Only for installing Debian's packages: root, a writable file system, and a tag to save to.
    save_as: str | None = None
    inherits_environment: bool = False  # also pass on the variables that the image sets
    weight: int = 1  # how much it has to compile, for other processes that share the cores
    name: str | None = None
    may_idle: bool = False  # a person is to work in it


@dataclass(frozen=True)
class Exit:
    """How a container ended."""

    status: int
    limit: Cause | None = None  # set if a limit ended it
    stalled: bool = False  # it was ended for doing nothing


class LimitReached(Exception):
    """Raised by a sink to stop the container."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def container_name(role: str) -> str:
    return f"builder-{role}-{secrets.token_hex(6)}"


def create_container(
    api: APIClient, architecture: Architecture, config: dict[str, Any], name: str | None = None
) -> str:
    """Create a container from the right variant of an image, if it has variants. Returns its id.

    Docker's containerd store keeps a registry's variants under one id, and prefers the host's.
    """
    from docker.errors import NotFound

    if config["Image"].startswith("sha256:"):
        # `docker import` labels any image as the host's, and Docker then calls it not found.
        with contextlib.suppress(NotFound):
            platform = architecture.docker_platform
            return str(api.create_container_from_config(config, name, platform)["Id"])
    return str(api.create_container_from_config(config, name)["Id"])


def _image_variables(api: APIClient, run: Run) -> set[str]:
    """Name the variables of a run's image that its command must not see."""
    if run.inherits_environment:
        return set()
    config = api.inspect_image(run.image).get("Config") or {}
    return {entry.partition("=")[0] for entry in config.get("Env") or ()}


class Engine:
    """The Docker engine."""

    def __init__(self, process: ProcessLock, stopping: threading.Event) -> None:
        self._process, self.stopping = process, stopping
        self._local = threading.local()
        self._running: set[str] = set()

    @contextlib.contextmanager
    def api(self) -> Iterator[APIClient]:
        """Give this thread's client, and translate its errors."""
        import docker
        import requests
        import urllib3

        try:
            if not hasattr(self._local, "client"):
                self._local.client = docker.from_env(timeout=900).api
            yield self._local.client
        except (
            docker.errors.DockerException,
            requests.RequestException,
            urllib3.exceptions.HTTPError,
            ConnectionError,
        ) as error:
            if self.stopping.is_set():
                raise Interrupted from None
            reason = one_line(str(getattr(error, "explanation", None) or error), 800)
            answered = isinstance(error, docker.errors.APIError)
            remedy = remedies.ENGINE_REFUSED if answered else remedies.for_engine()
            raise DockerError(f"Docker is not usable: {reason}", remedy) from None

    def version(self) -> str:
        with self.api() as api:
            return str(api.version()["Version"])

    def weight_of_builds(self) -> int:
        """Add up the weights of the builds on the whole machine, whichever command started them."""
        with self.api() as api:
            builds = api.containers(filters={"label": "builder.role=build"})
        return sum(int(build["Labels"].get("builder.weight", 1)) for build in builds)

    def run(self, run: Run, log: Sink, out: Sink | None = None) -> Exit:
        """Run a container to its end. stderr goes to `log`, and stdout to `out` or else `log`."""
        # Named by us, so that it can be removed even if creating it times out.
        name = run.name or container_name(run.role)
        self._running.add(name)
        try:
            self._check_stopped()
            with self.api() as api:
                config = self._config(run, _image_variables(api, run))
                create_container(api, run.architecture, config, name)
                result = self._watch(api, name, run, log, out or log)
                self._check_stopped()
                if run.save_as and result == Exit(0):
                    repository, tag = run.save_as.split(":")
                    blank = [f'LABEL builder.{key}=""' for key in ("home", "owner", "role")]
                    changes = [*blank, "ENTRYPOINT []", 'CMD ["/bin/sh"]', "WORKDIR /"]
                    api.commit(name, repository, tag, changes="\n".join(changes))
                return result
        finally:
            self._remove(name)
            self._running.discard(name)

    def _config(self, run: Run, image_variables: set[str]) -> dict[str, Any]:
        limits = run.limits
        confinement: dict[str, Any] = {
            "NetworkMode": "none",
            "LogConfig": {"Type": "none"},  # Docker's own log file has no cap
            "SecurityOpt": ["no-new-privileges"],
            "CapDrop": ["ALL"],
            "Memory": limits.memory,
            "MemorySwap": limits.memory,
            "PidsLimit": limits.processes,
            "Ulimits": [
                {"Name": "core", "Soft": 0, "Hard": 0},
                {"Name": "nofile", "Soft": 4096, "Hard": 4096},
            ],
            "Mounts": [
                {"Type": "bind", "Source": str(source), "Target": path, "ReadOnly": True}
                for path, source in run.mounts.items()
            ],
        }
        allowed = os.sched_getaffinity(0)
        if len(allowed) < (os.cpu_count() or 1):
            confinement["CpusetCpus"] = ",".join(map(str, sorted(allowed)))
        if run.save_as:
            confinement["CapAdd"] = _FOR_DPKG
        else:
            confinement |= {
                "ReadonlyRootfs": True,
                "Tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={limits.disk}"},
            }
        # The container keeps a deadline of its own, in case this process dies. The shell stays
        # as process 1, because `timeout` would hang there when passing on a child's signal.
        seconds = math.ceil(limits.time) + GRACE
        deadline = ["/bin/sh", "-c", f'timeout -s KILL {seconds} "$@"; exit $?', "sh"]
        personality = [run.architecture.personality] if host.runs(run.architecture) else []
        environment = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "QEMU_CPU": run.architecture.board.qemu_cpu,
            "QEMU_UNAME": run.architecture.kernel,
            # GLib's own allocator can deadlock QEMU when threads fork, as cargo's do (qemu#285).
            "G_SLICE": "always-malloc",
            **run.environment,
        }
        # The engine adds the image's variables to ours, and has no way to leave them out.
        unset = [f"--unset={name}" for name in sorted(image_variables - environment.keys())]
        return {
            "Image": run.image,
            "Entrypoint": deadline,
            "Cmd": [*(["env", *unset] if unset else []), *personality, *run.command],
            "Env": [f"{key}={value}" for key, value in sorted(environment.items())],
            "User": "0:0" if run.save_as else "65534:65534",
            "Hostname": "builder",
            # This halves the time to start. It also leaves /etc/hosts empty, which dpkg may mind.
            "NetworkDisabled": not run.save_as,
            "WorkingDir": "/tmp",
            "Labels": {
                "builder.home": self._process.home,
                "builder.owner": self._process.id,
                "builder.role": run.role,
                "builder.weight": str(run.weight),
            },
            "HostConfig": confinement,
        }

    def _watch(self, api: APIClient, name: str, run: Run, log: Sink, out: Sink) -> Exit:
        stream: Any = api.attach(name, stream=True, demux=True)
        ended, reasons = threading.Event(), list[Exit]()
        head = b""
        try:
            self._check_stopped()
            api.start(name)
            watchdog = [name, run, ended, reasons]
            threading.Thread(target=self._keep_time, args=watchdog, daemon=True).start()
            for stdout, stderr in stream:
                head = head or (stderr or stdout or b"")[:200]
                if stdout:
                    out(stdout)
                if stderr:
                    log(stderr)
            if reasons:
                return reasons[0]
        except LimitReached as reached:
            return Exit(137, reached.cause)
        finally:
            ended.set()
            # The stream's own close() leaves this open, and Python 3.13 then complains.
            with contextlib.suppress(OSError, ValueError):
                stream._response.close()
        self._check_stopped()
        status = int(api.wait(name)["StatusCode"])
        if status and b"/bin/sh: exec format error" in head.lower():
            detail = f"This machine cannot run {run.architecture.machine} programs."
            raise DockerError(detail, remedies.for_emulator(run.architecture.qemu))
        if status and api.inspect_container(name)["State"].get("OOMKilled"):
            return Exit(status, Cause.OUT_OF_MEMORY)
        return Exit(status)

    def _keep_time(self, name: str, run: Run, ended: threading.Event, reasons: list[Exit]) -> None:
        """Remove the container when its time is up, or when it has stalled."""
        deadline, used, idle = time.monotonic() + run.limits.time, 0, 0
        while not ended.wait(min(SAMPLE_SECONDS, deadline - time.monotonic())):
            if time.monotonic() >= deadline or idle >= STALL_SAMPLES:
                reasons.append(Exit(137, Cause.TIMEOUT, stalled=idle >= STALL_SAMPLES))
                return self._remove(name)
            with contextlib.suppress(DockerError, Interrupted, KeyError), self.api() as api:
                stats: Any = api.stats(name, stream=False)
                before, used = used, stats["cpu_stats"]["cpu_usage"]["total_usage"]
                # In nanoseconds; waking up to poll does not count as work.
                is_idle = used and used - before < SAMPLE_SECONDS * 5e6
                idle = idle + 1 if is_idle and not run.may_idle else 0

    def _check_stopped(self) -> None:
        if self.stopping.is_set():
            raise Interrupted

    def _remove(self, name: str) -> None:
        from docker.errors import APIError

        with contextlib.suppress(DockerError, Interrupted), self.api() as api:
            for _ in range(100):
                try:
                    api.remove_container(name, v=True, force=True)
                    return
                except APIError as error:
                    if error.status_code != 409:  # 409: another thread is still removing it
                        return
                    time.sleep(0.1)

    def stop(self) -> None:
        """Stop this process's work: end every container, and set `stopping` for the rest."""
        self.stopping.set()
        for name in list(self._running):
            self._remove(name)

    def clear_orphans(self) -> None:
        """Remove the containers and scratch space of this data directory's dead processes."""
        if not self._process.has_dead():
            return
        try:
            with self.api() as api:
                label = f"builder.home={self._process.home}"
                found = api.containers(all=True, filters={"label": label})
        except DockerError:
            return  # their locks stay, so this is tried again when Docker is back
        for container in found:
            if not self._process.alive(container["Labels"]["builder.owner"]):
                self._remove(container["Id"])
        self._process.clear_dead()
