"""The pip command that installs a wheel."""

import re
import shlex
from collections.abc import Callable, Iterable

from packaging.utils import canonicalize_name, parse_wheel_filename

from builder.store import Store, Wheel

_NAME = re.compile(r"[\w.-]+")


def pip_command(store: Store, wheel: Wheel, index: str, place: Callable[[Wheel], str]) -> str:
    """Write the command. `index` is the public tree's address, and `place` gives a wheel's.

    pip takes the highest version that any index has, so a private wheel is named by its file, and
    so is each of ours that it needs. If a private requirement has no such file, pip must take none.
    """
    if not wheel.private:
        simple = f"{index}{wheel.target}/simple/"
        spec = f"{wheel.name}=={wheel.version}"
        return f"pip install --extra-index-url {shlex.quote(simple)} {spec}"
    found, is_safe = [wheel], True
    for one in found:  # which grows
        for name, ours in _own_requirements(store, one).items():
            if ours and all(other.name != name for other in found):
                found.append(ours)
            is_safe &= ours is not None
    return shlex.join(["pip", "install", *([] if is_safe else ["--no-deps"]), *map(place, found)])


def _own_requirements(store: Store, wheel: Wheel) -> dict[str, Wheel | None]:
    """Map what pip must not look for upstream to our wheel of it, or to None if there is none."""
    record = store.records.any_copy(wheel)
    run = record.test_run if record else None
    tested_with = {parse_wheel_filename(one)[0]: one for one in run.installed} if run else {}
    stated = (_NAME.match(line) for line in wheel.requires if "extra" not in line.partition(";")[2])
    names = [*tested_with, *run.missing] if run else [one[0] for one in stated if one]
    found: dict[str, Wheel | None] = {}
    for name in map(canonicalize_name, names):
        was_private = run is not None and name in run.private
        ours = store.wheels.offered(name, wheel.target, public=False)
        same = [one for one in ours if _is_file(one, tested_with.get(name, ""))]
        if not was_private and (
            store.projects.is_private(name) or store.builds.is_own_project(name)
        ):
            # An earlier command built it, so this wheel's test may have had a stranger's.
            found[name] = _latest(one for one in ours if one.private_sdist)
        elif was_private:
            found[name] = _latest(one for one in same if one.private)
        elif public := _latest(one for one in same if not one.private):
            found[name] = public
    return found


def _is_file(wheel: Wheel, filename: str) -> bool:
    """Whether a file name is a wheel's, but for any build tag."""
    return filename.split("-")[:2] == wheel.filename.split("-")[:2] and filename.endswith(
        wheel.tags
    )


def _latest(wheels: Iterable[Wheel]) -> Wheel | None:
    return max(wheels, key=lambda one: (one.yanked is None, one.last_wanted), default=None)
