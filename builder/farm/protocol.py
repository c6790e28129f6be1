"""What a coordinator and its workers say to each other over HTTP."""

from typing import Annotated

from pydantic import Field

from builder.model import Artifact, Model, Needs, Outcome, Record, Verdict
from builder.model.fields import TargetName

VERSION_HEADER = "X-Builder-Version"
LEASE_HEADER = "X-Builder-Lease"
HASH_HEADER = "X-Builder-Sha256"
HEARTBEAT = 5  # seconds
WorkerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@:-]{0,99}$")]


class Heartbeat(Model):
    name: WorkerName
    targets: tuple[TargetName, ...] = Field(max_length=100)
    leases: tuple[str, ...] = Field(default=(), max_length=2000)
    leaving: bool = False


class Terms(Model):
    """The coordinator's settings that bear on a wheel's bytes."""

    strip: bool
    build_twice: bool
    repairs: int
    upstream_url: str | None


class Start(Model):
    name: WorkerName


class Found(Model):
    """A built requirement: its record, or why it has none, or neither if it is untried."""

    record: Record | None = None
    verdict: Verdict | None = None


class PrivateName(Model):
    private: bool
    files: tuple[Artifact, ...] = ()


class Report(Model):
    result: Outcome | Needs
