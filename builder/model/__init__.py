"""The nouns that every layer shares. All of them are immutable and serialise to JSON."""

from builder.model.acceleration import Acceleration, Suspect
from builder.model.architecture import Architecture
from builder.model.artifacts import Artifact, Crate, Deb
from builder.model.base import Model, Release, now
from builder.model.causes import Cause, Status, Tested
from builder.model.checkpoint import Attempt, Checkpoint, Lessons, Repair
from builder.model.download import Download
from builder.model.indexes import Indexes
from builder.model.job import Job, Needs, Outcome, OwnSettings, Retest, SdistJob, WheelTests
from builder.model.lock import Layer, Layers, Lock, LockedDownload, LockedWheel
from builder.model.recipe import Limits, Recipe
from builder.model.record import Record
from builder.model.result import Result
from builder.model.target import Target, shipped_target, shipped_targets
from builder.model.verdict import Verdict
