"""Finds the record and the wheel that a person means, and verifies them."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from urllib.parse import quote, urljoin

from builder import files
from builder.config import Settings, validated
from builder.errors import DamagedData, NotFound, UsageError
from builder.index.site import Site
from builder.index.tree import place_of
from builder.jobs.services import open_services
from builder.model import Record
from builder.model.record import RECORD_SUFFIX
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.pipeline.inputs import InputsFolder, ServedInputs
from builder.pipeline.verify.verification import Verification, verify
from builder.store import Store, Wheel
from builder.store.search import find_wheels
from builder.upstream import Http

MAX_RECORD = 64 << 20
_TO_INPUTS = "../../../inputs/"  # from a record's folder, in an index and in the store alike


def verify_published(
    wheel: Wheel,
    pipeline: Pipeline,
    store: Store,
    site: Site,
    kept: Sequence[InputsFolder] = (),
    progress: Callable[[str, str], None] = lambda title, text: None,
) -> Verification:
    """Verify one of our wheels, in the store and in the index, and show the result there."""
    record, copies = store.records.read(wheel), {str(wheel.path): wheel.path}
    listed = site.copies_of(place_of(wheel, wheel.path))
    copies |= {str(path): path for path in listed if path.exists()}
    show = functools.partial(progress, wheel.filename)
    with pipeline.rebuilder(record, kept, show, trusted=True) as rebuilder:
        result = verify(record, copies, rebuilder)
    # Neither a rebuild that could not be made nor a damaged file says that the build differs.
    compared = result.checked and all(files.is_intact(one, wheel.sha256) for one in copies.values())
    store.wheels.set_verified(wheel, result.verified if compared else None)
    site.refresh()
    return result


def verify_subject(
    settings: Settings,
    subject: str,
    targets: Collection[str] | None,
    kept: Sequence[InputsFolder],
    progress: Callable[[str, str], None],
) -> list[Verification]:
    """Verify a record or wheel by path or address, or a spec's newest wheels on each target."""
    if "/" in subject or subject.lower().endswith(".json") or os.path.isfile(subject):
        return [_verify_file(settings, subject, kept, progress)]
    with open_services(settings) as services:
        found = find_wheels(services.store, subject, targets)
        versions = {wheel.target: wheel.version for wheel in found}
        newest = {
            (wheel.target, wheel.bundled_from is None): wheel
            for wheel in found
            if wheel.version == versions[wheel.target]
        }
        parts = services.pipeline, services.store, services.site
        return [verify_published(wheel, *parts, kept, progress) for wheel in newest.values()]


def _verify_file(
    settings: Settings,
    source: str,
    kept: Sequence[InputsFolder],
    progress: Callable[[str, str], None],
) -> Verification:
    with contextlib.ExitStack() as stack:
        services = None
        if (settings.data_dir / "builder.db").exists():
            with contextlib.suppress(DamagedData):  # a record needs no database
                services = stack.enter_context(open_services(settings))
        building = services or stack.enter_context(BuildServices(settings))
        store = services.store if services else None
        if source.startswith(("http://", "https://")):
            record, copies, beside = _from_address(source, building.http)
        else:
            record, copies, beside = _from_path(Path(source), store)
        ours = _our_wheel(store, record) if store else None
        if services and ours and all(files.is_intact(one, ours.sha256) for one in copies.values()):
            parts = services.pipeline, services.store, services.site
            return verify_published(ours, *parts, [*kept, beside], progress)
        show = functools.partial(progress, record.filename)
        with Pipeline(building).rebuilder(
            record, [*kept, beside], show, trusted=bool(ours)
        ) as again:
            result = verify(record, copies, again)
        if result.verified and not copies:
            return result.replace(detail=f"{result.detail} No wheel was beside the record.")
        return result


def _our_wheel(store: Store, record: Record) -> Wheel | None:
    for wheel in store.wheels.of_release(record.release):
        if wheel.filename == record.filename and store.records.read(wheel) == record:
            return wheel
    return None


def _from_address(url: str, http: Http) -> tuple[Record, dict[str, Path], InputsFolder]:
    """Fetch a record and the wheel beside it, and say where their index keeps inputs."""
    is_wheel = url.endswith(".whl")
    address = url + RECORD_SUFFIX if is_wheel else url
    record = _parse(http.get(address, MAX_RECORD).decode(errors="replace"), address)
    base, copies = http.public(url), {}
    wheel = base if is_wheel else urljoin(base, quote(record.filename))
    try:
        copies[wheel] = http.download(wheel, {})  # with no hash, so that it is really fetched
    except NotFound:
        if is_wheel:
            raise
    return record, copies, ServedInputs(urljoin(base, _TO_INPUTS))


def _from_path(path: Path, store: Store | None) -> tuple[Record, dict[str, Path], InputsFolder]:
    """Read a record and find the wheel beside it, or the other way round."""
    beside = path.resolve().parent / _TO_INPUTS
    if path.suffix != ".whl":
        record = _parse(files.read_text(path, MAX_RECORD), str(path))
        wheel = path.with_name(record.filename)
        return record, {str(wheel): wheel} if wheel.exists() else {}, beside
    record_path = path.with_name(path.name + RECORD_SUFFIX)
    if store and path.is_file() and not record_path.exists():  # a copy, as in a wheelhouse
        with contextlib.suppress(UsageError):
            digest, named = files.sha256(path), find_wheels(store, path.name, None)
            ours = max(named, key=lambda wheel: wheel.sha256 == digest)
            return store.records.read(ours), {str(path): path}, beside
    record = _parse(files.read_text(record_path, MAX_RECORD), str(record_path))
    return record, {str(path): path}, beside


def _parse(text: str, source: str) -> Record:
    try:
        values = json.loads(text)
        version = values["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"{source} is not a record, or is damaged.",
            f"Give the {RECORD_SUFFIX} file that is beside the wheel.",
        ) from None
    if version != 1:
        raise UsageError(f"{source} has format {version!r}, which is unknown.", "Upgrade builder.")
    return validated(Record, values, source, Path.cwd())
