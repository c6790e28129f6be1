"""Containers, their images, and the scripts that run in them."""

from builder.sandbox.engine import Engine, Exit, Run
from builder.sandbox.environments import Environments
from builder.sandbox.images import Images
from builder.sandbox.machine import Machine
from builder.sandbox.process_lock import ProcessLock
from builder.sandbox.scripts import Reply, Script
from builder.sandbox.targets import Targets
