"""Says how a rebuilt wheel differs from a record, which needs no copy of the original."""

from builder.model.base import Model
from builder.model.record import Record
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


def differences(record: Record, rebuilt: WheelContents) -> list[Difference]:
    paths = _unequal(record.files, rebuilt.files)
    # RECORD changes with any other file, so it is only news alone.
    paths = [path for path in paths if path != f"{rebuilt.dist_info}/RECORD"] or paths
    sections = rebuilt.sections
    found = []
    for path in paths:
        if path not in rebuilt.files or path not in record.files:
            found.append(
                Difference(path=path, change="missing" if path in record.files else "added")
            )
        else:
            changed = _unequal(record.sections.get(path, {}), sections.get(path, {}))
            found.append(Difference(path=path, change="differs", sections=tuple(changed)))
    return found
