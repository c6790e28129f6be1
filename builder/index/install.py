"""The pip command that installs a wheel."""

import contextlib
import shlex
from collections.abc import Callable

from packaging.utils import parse_wheel_filename

from builder.errors import DamagedData
from builder.model.base import Release
from builder.model.record import WheelTestRun
from builder.store.store import Store
from builder.store.wheels import Wheel


def pip_command(store: Store, wheel: Wheel, index: str, place: Callable[[Wheel], str]) -> str:
    """Write the command. `index` is the public tree's address, and `place` gives a wheel's.

    pip takes the highest version that any index has, so a private wheel is named by its file, and
    so is each of ours that it needs. If a private requirement has no such file, pip must take none.
    """
    if not wheel.private:
        simple = f"{index}{wheel.target}/simple/"
        spec = f"{wheel.name}=={wheel.version}"
        return f"pip install --extra-index-url {shlex.quote(simple)} {spec}"
    run = None
    with contextlib.suppress(DamagedData):
        run = store.records.read(wheel).test_run
    needed = _our_requirements(store, wheel.target, run) if run else []
    # A record from before 0.2 does not say which of its requirements are private.
    private = {*run.private, *filter(store.projects.is_private, run.missing)} if run else set()
    is_safe = private <= {one.name for one in needed} and (run or not wheel.requires)
    words = ["pip", "install", *([] if is_safe else ["--no-deps"])]
    return shlex.join([*words, *map(place, (wheel, *needed))])


def _our_requirements(store: Store, target: str, run: WheelTestRun) -> list[Wheel]:
    """Find those of the wheels that were installed for a test that are ours."""
    found = []
    for filename in run.installed:
        name, version, _, _ = parse_wheel_filename(filename)
        same = [
            one
            for one in store.wheels.of_release(Release(target, name, str(version)))
            if filename.endswith(one.tags) and not one.quarantined
        ]
        # Where a name has wheels of both kinds, take the kind that the test had.
        same.sort(key=lambda one: (one.private == (name in run.private), one.last_wanted))
        found += same[-1:]
    return found
