"""Checks a record, by rebuilding its wheel and comparing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from builder import files
from builder.model import Model, Record
from builder.pipeline.verify.rebuild import Rebuilder
from builder.wheels import tagging
from builder.wheels.audit import read_members
from builder.wheels.compare import Difference, compare, differences

_STAMPED = (".dist-info/WHEEL", ".dist-info/RECORD")


class Verification(Model):
    """The result of `builder verify` for one wheel."""

    name: str
    version: str
    target: str
    filename: str
    verified: bool = False
    checked: bool = True  # False if there was no rebuild to compare with
    detail: str = ""
    expected_sha256: str
    sha256: str | None = None
    differences: tuple[Difference, ...] = ()
    missing_inputs: tuple[str, ...] = ()
    log: Path


def verify(record: Record, copies: Mapping[str, Path], rebuilder: Rebuilder) -> Verification:
    """Rebuild and compare. Raises MachineError only for a fault of this machine or its network.

    `copies` holds the published wheel, by where it was found. Each must be what the lock gives.
    """
    blank = Verification(
        **record.release._asdict(),
        filename=record.filename,
        expected_sha256=record.untagged_sha256,
        log=rebuilder.log.path,
    )
    result = _altered_copy(record, copies, blank) or _rebuilt(rebuilder, record, copies, blank)
    rebuilder.log.note(result.detail)
    return result


def _altered_copy(
    record: Record, copies: Mapping[str, Path], blank: Verification
) -> Verification | None:
    """Report a copy that is not the file that its record describes. That takes no rebuild."""
    for place, path in copies.items():
        if not path.is_file():
            return blank.replace(detail=f"{place} is missing.")
        if (digest := files.sha256(path)) != record.sha256:
            contents = read_members(path, record.lock.target.architecture)
            found = differences(record, contents) if contents.files else []
            if record.build_tag:  # the record lists the files from before the tag
                found = [one for one in found if not one.path.endswith(_STAMPED)]
            detail = f"{place} is not the wheel that its record describes: {_summary(found)}."
            return blank.replace(sha256=digest, differences=tuple(found), detail=detail)
    return None


def _rebuilt(
    rebuilder: Rebuilder, record: Record, copies: Mapping[str, Path], blank: Verification
) -> Verification:
    architecture = record.lock.target.architecture
    again = rebuilder.rebuild(record.lock, record.untagged_sha256)
    if again.wheel is None:
        missing = again.missing_inputs
        return blank.replace(checked=False, detail=again.failure, missing_inputs=missing)
    result = blank.replace(sha256=again.wheel.record.sha256)
    if result.sha256 != record.untagged_sha256:
        found = differences(record, again.wheel.contents)
        detail = f"The rebuild differs: {_summary(found)}."
        return result.replace(differences=tuple(found), detail=detail)
    # The record's two hashes are only claims: the published file must follow from the rebuild.
    expected = again.wheel.contents
    if record.build_tag:
        tagged = again.wheel.path.with_name("tagged")
        tagging.stamp(again.wheel.path, tagged, record.build_tag)
        expected = read_members(tagged, architecture)
    for place, path in copies.items():
        if found := compare(expected.files, expected.sections, read_members(path, architecture)):
            detail = f"{place} is not what its lock builds: {_summary(found)}."
            return result.replace(differences=tuple(found), detail=detail)
    if not record.build_tag and record.sha256 != record.untagged_sha256:
        return result.replace(detail="The record names another hash than the rebuild's.")
    return result.replace(verified=True, detail="The rebuild is identical.")


def _summary(found: Sequence[Difference]) -> str:
    return "; ".join(map(str, found[:10])) or "the archive itself differs"
