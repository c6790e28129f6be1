import argparse
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urljoin

from builder import files
from builder.cli import console, results
from builder.cli.progress import Progress
from builder.config import Settings, validated
from builder.errors import UsageError
from builder.model import RECORD_SUFFIX, Record
from builder.pipeline.verify import Verification, verify
from builder.pipeline.workshop import Workshop
from builder.schedule import upkeep
from builder.schedule.coordinator import Coordinator
from builder.text import decode

MAX_RECORD = 64 << 20
_TO_INPUTS = "../../../inputs/"  # from a record's folder, in an index and in the store alike


def main(arguments: argparse.Namespace) -> int:
    settings, subject = console.settings(arguments), arguments.subject
    kept = [text.rstrip("/") + "/" if "://" in text else Path(text) for text in arguments.inputs]
    if subject.endswith(".whl") and ("://" in subject or os.path.isfile(subject + RECORD_SUFFIX)):
        subject += RECORD_SUFFIX
    with Progress(verbose="verbose" in arguments) as progress:
        if "/" in subject or subject.lower().endswith(".json") or os.path.isfile(subject):
            outcomes = [_from_record(settings, subject, kept, progress)]
        else:
            targets = console.named_targets(arguments, settings)
            outcomes = _from_store(settings, subject, targets, kept, progress)
    if arguments.json:
        console.dump([outcome.model_dump(mode="json") for outcome in outcomes])
    for outcome in () if arguments.json else outcomes:
        word = "verified" if outcome.verified else "NOT verified"
        console.say(f"{outcome.filename} ({outcome.target}): {word}")
        details = [*map(str, outcome.differences), *outcome.missing_inputs] or [outcome.detail]
        for line in details + ([] if outcome.verified else [f"log: {outcome.log}"]):
            console.say(f"  {line}")
        if outcome.missing_inputs:
            console.say(
                "  Give --inputs the inputs/ folder of the index that published the record."
            )
    return int(not all(outcome.verified for outcome in outcomes))


def _from_store(
    settings: Settings,
    spec: str,
    targets: Sequence[str] | None,
    kept: Sequence[Path | str],
    progress: Progress,
) -> list[Verification]:
    with Coordinator.open(settings) as coordinator:
        newest = {w.target: w for w in results.stored_wheels(coordinator.store, spec, targets)}
        return [
            upkeep.verify_published(
                coordinator, w, kept, functools.partial(progress.show, w.filename)
            )
            for w in newest.values()
        ]


def _from_record(
    settings: Settings, source: str, kept: Sequence[Path | str], progress: Progress
) -> Verification:
    with Workshop(settings) as workshop:
        beside: Path | str
        if source.startswith(("http://", "https://")):
            http = workshop.upstream.http
            data, beside = http.get(source, MAX_RECORD), urljoin(http.public(source), _TO_INPUTS)
        else:
            data = files.read_text(Path(source), MAX_RECORD).encode()
            beside = Path(source).resolve().parent / _TO_INPUTS
        record = _parse(data, source)
        show = functools.partial(progress.show, record.filename)
        if (settings.data_dir / "builder.db").exists():  # if it is ours, the index shows the result
            coordinator = Coordinator(workshop)
            for wheel in coordinator.store.wheels(record.name, record.target):
                if wheel.record_path.exists() and wheel.record() == record:
                    return upkeep.verify_published(coordinator, wheel, [*kept, beside], show)
        log = (
            settings.data_dir
            / "logs"
            / record.target
            / record.name
            / f"{record.version}-verify.log"
        )
        files.remove(log)
        return verify(record, workshop, log, kept=[*kept, beside], progress=show)


def _parse(data: bytes, source: str) -> Record:
    try:
        values = json.loads(decode(data))
        version = values["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(
            f"{source} is not a record.", f"Give the {RECORD_SUFFIX} file that is beside the wheel."
        ) from None
    if version != 1:
        raise UsageError(f"{source} has format {version!r}, which is unknown.", "Upgrade builder.")
    return validated(Record, values, source, Path.cwd())
