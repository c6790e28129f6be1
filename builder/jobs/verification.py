"""Finds the record that a person means, verifies it, and shows the result in the index."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from urllib.parse import urljoin

from builder import files
from builder.config import Settings, validated
from builder.errors import UsageError
from builder.jobs.services import Services, open_services
from builder.model.record import RECORD_SUFFIX, Record
from builder.pipeline.context import open_context
from builder.pipeline.inputs import InputsFolder, ServedInputs
from builder.pipeline.verify import Verification, verify
from builder.store.search import find_wheels
from builder.store.wheels import Wheel
from builder.upstream.http import Http

MAX_RECORD = 64 << 20
_TO_INPUTS = "../../../inputs/"  # from a record's folder, in an index and in the store alike


def verify_published(
    services: Services,
    wheel: Wheel,
    kept: Sequence[InputsFolder] = (),
    progress: Callable[[str, str], None] = lambda title, text: None,
) -> Verification:
    """Verify one of our wheels."""
    show = functools.partial(progress, wheel.filename)
    result = verify(wheel.record(), services.context, kept=kept, progress=show)
    # An input that is gone says nothing against the wheel.
    services.store.wheels.set_verified(wheel, None if result.missing_inputs else result.verified)
    services.site.refresh()
    return result


def verify_subject(
    settings: Settings,
    subject: str,
    targets: Collection[str] | None,
    kept: Sequence[InputsFolder],
    progress: Callable[[str, str], None],
) -> list[Verification]:
    """Verify a spec's newest wheel on each target, or a record or wheel by path or address."""
    if subject.endswith(".whl") and ("://" in subject or os.path.isfile(subject + RECORD_SUFFIX)):
        subject += RECORD_SUFFIX
    if "/" in subject or subject.lower().endswith(".json") or os.path.isfile(subject):
        return [_verify_record(settings, subject, kept, progress)]
    with open_services(settings) as services:
        newest = {wheel.target: wheel for wheel in find_wheels(services.store, subject, targets)}
        return [verify_published(services, wheel, kept, progress) for wheel in newest.values()]


def _verify_record(
    settings: Settings,
    source: str,
    kept: Sequence[InputsFolder],
    progress: Callable[[str, str], None],
) -> Verification:
    with contextlib.ExitStack() as stack:
        services = None
        if (settings.data_dir / "builder.db").exists():  # a record needs no database
            services = stack.enter_context(open_services(settings))
        context = services.context if services else stack.enter_context(open_context(settings))
        record, beside = _fetch_record(source, context.http)
        if services:
            for wheel in services.store.wheels.of_project(record.name, record.target):
                if wheel.record_path.exists() and wheel.record() == record:
                    return verify_published(services, wheel, [*kept, beside], progress)
        show = functools.partial(progress, record.filename)
        return verify(record, context, kept=[*kept, beside], progress=show)


def _fetch_record(source: str, http: Http) -> tuple[Record, InputsFolder]:
    """Read a record, and say where the inputs of its index would be."""
    beside: InputsFolder
    if source.startswith(("http://", "https://")):
        text = http.get(source, MAX_RECORD).decode(errors="replace")
        beside = ServedInputs(urljoin(http.public(source), _TO_INPUTS))
    else:
        text = files.read_text(Path(source), MAX_RECORD)
        beside = Path(source).resolve().parent / _TO_INPUTS
    try:
        values = json.loads(text)
        version = values["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"{source} is not a record.", f"Give the {RECORD_SUFFIX} file that is beside the wheel."
        ) from None
    if version != 1:
        raise UsageError(f"{source} has format {version!r}, which is unknown.", "Upgrade builder.")
    return validated(Record, values, source, Path.cwd()), beside
