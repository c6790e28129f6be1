"""Says how a rebuilt wheel differs from a record, which needs no copy of the original."""

from builder.model import Model, Record
from builder.wheels.contents import WheelContents


class Difference(Model):
    path: str
    change: str  # differs, missing or added
    sections: tuple[str, ...] = ()

    def __str__(self) -> str:
        sections = f" in {', '.join(self.sections)}" if self.sections else ""
        verb = self.change if self.change == "differs" else f"is {self.change}"
        return f"{self.path} {verb}{sections}"


def _unequal(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def differences(record: Record, found: WheelContents) -> list[Difference]:
    """List how a wheel differs from what its record says."""
    return compare(record.files, record.sections, found)


def compare(
    hashes: dict[str, str], sections: dict[str, dict[str, str]], found: WheelContents
) -> list[Difference]:
    paths = _unequal(hashes, found.files)
    # RECORD changes with any other file, so it is only news alone.
    paths = [path for path in paths if not path.endswith(".dist-info/RECORD")] or paths
    result = []
    for path in paths:
        if path not in hashes:
            result.append(Difference(path=path, change="added"))
        elif path not in found.files:
            result.append(Difference(path=path, change="missing"))
        else:
            changed = _unequal(sections.get(path, {}), found.sections.get(path, {}))
            result.append(Difference(path=path, change="differs", sections=tuple(changed)))
    return result
