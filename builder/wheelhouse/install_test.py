"""Installs a wheelhouse offline in a clean container, as the board would."""

from collections.abc import Callable, Sequence

from builder import files
from builder.errors import Refusal
from builder.keys import key_of
from builder.model.causes import Cause
from builder.model.target import Target
from builder.pipeline.context import BuildContext
from builder.pipeline.inputs import Inputs
from builder.sandbox.environments import Interpreter
from builder.sandbox.plans import OfflinePlan
from builder.text import one_line
from builder.wheelhouse.folder import HouseWheel, Wheelhouse, apt_packages


def test_install(
    context: BuildContext,
    target: Target,
    house: Wheelhouse,
    wheels: Sequence[HouseWheel],
    progress: Callable[[str], None],
    *,
    whole: bool,
) -> None:
    """Raise Refusal unless the wheelhouse installs. A set that has passed is not tried again."""
    apt = apt_packages(wheels)
    key = key_of(target.key, whole, apt, sorted(wheel.sha256 for wheel in wheels))
    passed = context.cache.note(f"installs-{key}")
    if wheels and house.tested != key and not passed.exists():
        progress("installing the wheelhouse offline in a clean container")
        _install(context, target, house, wheels, progress, whole)
        files.write(passed, "")
    house.mark_tested(key)


def _install(
    context: BuildContext,
    target: Target,
    house: Wheelhouse,
    wheels: Sequence[HouseWheel],
    progress: Callable[[str], None],
    whole: bool,
) -> None:
    inputs, output = Inputs(context, target), bytearray()
    image = inputs.image(context.targets.layers(target, apt_packages(wheels)), progress)
    pip = context.environments.pip(Interpreter(target, image), inputs.artifact)

    def log(chunk: bytes) -> None:
        output[:] = (output + chunk)[-4000:]

    with context.process.scratch() as scratch:  # the folder itself may be closed to others
        for name in ("requirements.txt", *(wheel.filename for wheel in wheels)):
            files.link(house.path / name, scratch / name)
            (scratch / name).chmod(0o644)
        reply = context.scripts.run(
            "offline",
            target,
            image,
            OfflinePlan(whole=whole),
            log=log,
            limits=context.settings.limits,
            mounts={"/wheelhouse": scratch, "/pip": pip},
        )
    if reply.exit.status:
        said = one_line(" ".join(output.decode(errors="replace").splitlines()[-4:]), 800)
        raise Refusal(Cause.INSTALL_FAILED, f"The wheelhouse does not install offline: {said}")
