"""Chooses the native tools of one build, and says what its container needs for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import Interrupted, MachineError, Refusal
from builder.model.inputs import Deb
from builder.model.lock import Lock
from builder.pipeline.session import Session
from builder.sandbox import host
from builder.sandbox.toolchains.base import BuildImages, StandIn, Toolchain, Unavailable
from builder.sandbox.toolchains.gcc import Compilers
from builder.sandbox.toolchains.python import START_EMULATED, Python
from builder.threads import in_parallel


@dataclass(frozen=True)
class NativeTools:
    """The stand-ins of one run of a build, by name."""

    stand_ins: Mapping[str, StandIn] = field(default_factory=dict)
    emulated_backend: bool = False  # Python is native only in the programs that the backend starts

    @property
    def debs(self) -> tuple[Deb, ...]:
        return tuple(dict.fromkeys(deb for one in self.stand_ins.values() for deb in one.debs))

    @property
    def mounts(self) -> dict[str, Path]:
        return {at: path for one in self.stand_ins.values() for at, path in one.mounts.items()}

    @property
    def shim(self) -> dict[str, str]:
        return {key: value for one in self.stand_ins.values() for key, value in one.shim.items()}

    @property
    def environment(self) -> dict[str, str]:
        return START_EMULATED if self.emulated_backend else {}

    @property
    def beyond_compilers(self) -> bool:
        return bool(self.stand_ins.keys() - {Compilers.name})

    def with_more_emulated(self) -> "NativeTools | None":
        """Step back after native Python met what it cannot do. None if no Python was native."""
        if Python.name not in self.stand_ins:
            return None
        if not self.emulated_backend:
            return NativeTools(self.stand_ins, emulated_backend=True)
        return NativeTools(
            {name: one for name, one in self.stand_ins.items() if name != Python.name}
        )

    def __str__(self) -> str:
        if host.runs_target_code():
            return "no emulation"
        if not self.stand_ins:
            return "everything emulated"
        exception = " (but for the backend's own)" if self.emulated_backend else ""
        return f"native {', '.join(self.stand_ins)}{exception}"


def choose_tools(session: Session, lock: Lock, *, only_compilers: bool) -> NativeTools:
    """Prepare each native tool that can be used, and say in the log why any other cannot."""
    if not (session.accel and lock.recipe.accel) or host.runs_target_code():
        return NativeTools()
    images = BuildImages(session.image(lock.layers.all), session.image(lock.layers.without_extras))

    def prepare(toolchain: Toolchain) -> StandIn | None:
        if only_compilers and toolchain.name != Compilers.name:
            return None
        try:
            return toolchain.prepare(lock, images)
        except Interrupted:
            raise
        except (Unavailable, MachineError, Refusal) as reason:
            session.log.announce(f"using the emulated {toolchain.name}: {reason}")
            return None

    toolchains = session.context.toolchains
    with session.log.phase("environment"):
        prepared = zip(toolchains, in_parallel(prepare, toolchains), strict=True)
        return NativeTools({toolchain.name: one for toolchain, one in prepared if one})
