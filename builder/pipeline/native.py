"""Chooses the native tools of one build, and says what its container needs for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from builder.errors import Interrupted, MachineError, Refusal
from builder.model.inputs import Deb
from builder.model.lock import Layer, Lock
from builder.pipeline.session import Session
from builder.sandbox import host
from builder.sandbox.plans import Giveaway
from builder.sandbox.toolchains.base import StandIn, Toolchain, Unavailable
from builder.sandbox.toolchains.gcc import Compilers
from builder.sandbox.toolchains.python import START_EMULATED, Python
from builder.threads import in_parallel, thread_pool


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
    def giveaways(self) -> dict[str, Giveaway]:
        return {name: one.giveaway for name, one in self.stand_ins.items() if one.giveaway}

    @property
    def environment(self) -> dict[str, str]:
        return START_EMULATED if self.emulated_backend else {}

    @property
    def beyond_compilers(self) -> bool:
        return bool(self.stand_ins.keys() - {Compilers.name})

    def without(self, tool: str) -> "NativeTools":
        """Step back from a native tool. With Python, that is at first only in the backend."""
        if tool == Python.name and not self.emulated_backend:
            return NativeTools(self.stand_ins, emulated_backend=True)
        others = {name: one for name, one in self.stand_ins.items() if name != tool}
        return NativeTools(others, self.emulated_backend and Python.name in others)

    def __str__(self) -> str:
        if host.runs_target_code():
            return "no emulation"
        if not self.stand_ins:
            return "everything emulated"
        exception = " (but the backend's own Python is emulated)" if self.emulated_backend else ""
        return f"native {', '.join(self.stand_ins)}{exception}"


def choose_tools(session: Session, lock: Lock, *, only_compilers: bool) -> NativeTools:
    """Prepare each native tool that can be used, and say in the log why any other cannot."""
    if not (session.accel and lock.recipe.accel) or host.runs_target_code():
        return NativeTools()
    with thread_pool(1) as pool:
        # On a first run, the tools are fetched while the images are made.
        images = pool.submit(session.image, lock.layers.all)

        def image_of(layers: Sequence[Layer]) -> str:
            images.result()
            return session.image(layers)

        def prepare(toolchain: Toolchain) -> StandIn | None:
            try:
                return toolchain.prepare(lock, image_of)
            except Interrupted:
                raise
            except (Unavailable, MachineError, Refusal) as reason:
                images.result()  # if that failed, it is the fault to report
                session.log.announce(f"using the emulated {toolchain.name}: {reason}")
                return None

        every = session.context.toolchains
        wanted = [one for one in every if one.name == Compilers.name or not only_compilers]
        prepared = zip(wanted, in_parallel(prepare, wanted), strict=True)
        return NativeTools({toolchain.name: one for toolchain, one in prepared if one})
