"""Errors that carry an exit status and a remedy. The command line catches them once."""

import errno
import os
from pathlib import Path

from builder.model.causes import Cause, Status


class BuilderError(Exception):
    """The base of all our errors. A job that meets one ends with its status and cause."""

    exit_status = 1
    status = Status.ERROR
    cause = Cause.MACHINE
    subject: str | None = None

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class UsageError(BuilderError):
    """Bad arguments, settings or input files."""

    exit_status = 2


class MachineError(BuilderError):
    """Our side is not usable. A job that meets one ends as `error` and is tried again."""

    exit_status = 3

    @staticmethod
    def of(error: OSError) -> "MachineError":
        """Put an error of the system into words."""
        path = error.filename2 or error.filename
        where = f"Cannot use {os.fsdecode(path)}: " if isinstance(path, str | bytes | Path) else ""
        remedy = "Check the path, its permissions and the disk."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Make room on that disk. `builder gc` trims the cache, images and logs."
        return MachineError(f"{where}{error.strerror or error}.", remedy)


class DockerError(MachineError):
    cause = Cause.DOCKER


class DamagedData(MachineError):
    """A file of the data directory is not as builder left it."""

    cause = Cause.DAMAGED_DATA

    def __init__(self, path: Path, what: str) -> None:
        super().__init__(f"{path} {what}.", "Run `builder check --repair`.")
        self.path, self.what = path, what


class Interrupted(MachineError):
    cause = Cause.INTERRUPTED

    def __init__(self) -> None:
        super().__init__("The build was interrupted.", "Run it again.")


class UpstreamError(MachineError):
    cause = Cause.UPSTREAM


class NotFound(UpstreamError):
    """The server answered, and does not have it."""


class HashMismatch(UpstreamError):
    cause = Cause.HASH_MISMATCH


class Refusal(BuilderError):
    """A verdict on one release, which trying again would not change."""

    def __init__(
        self,
        cause: Cause,
        message: str,
        remedy: str = "",
        *,
        subject: str | None = None,
        status: Status = Status.FAILED,
    ) -> None:
        super().__init__(message, remedy)
        self.cause = cause
        self.subject = subject
        self.status = status
