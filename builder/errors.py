"""Errors that carry an exit status and a remedy. The command line catches them once."""


class BuilderError(Exception):
    exit_status = 1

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
    cause = "machine"


class DockerError(MachineError):
    cause = "docker"


class Interrupted(MachineError):
    cause = "interrupted"

    def __init__(self) -> None:
        super().__init__("The build was interrupted.", "Run it again.")


class UpstreamError(MachineError):
    cause = "upstream"


class NotFound(UpstreamError):
    """The server answered, and does not have it."""


class HashMismatch(UpstreamError):
    cause = "hash-mismatch"


class Refusal(BuilderError):
    """A verdict on one release, which trying again would not change."""

    def __init__(
        self,
        cause: str,
        message: str,
        remedy: str = "",
        *,
        subject: str | None = None,
        status: str = "failed",
    ) -> None:
        super().__init__(message, remedy)
        self.cause = cause
        self.subject = subject
        self.status = status
