"""Loads a wheel's modules, with only Python and its runtime packages at hand."""

import posixpath
import re

from builder.errors import Refusal
from builder.model.causes import Cause
from builder.model.record import ImportResult, Record
from builder.model.target import ARCH, Target
from builder.pipeline.normalise import NormalWheel
from builder.pipeline.session import Session
from builder.sandbox.plans import ImportItem, ImportPlan
from builder.text import one_line
from builder.wheels.contents import LIBRARY_NAME, TAGGED_NAME, WheelContents, installed_path


def run_import_test(session: Session, wheel: NormalWheel) -> Record:
    """Return the wheel's record, with the results. Raises Refusal if a module is broken."""
    context, target, record = session.context, session.target, wheel.record
    items = _to_load(wheel.contents, target)
    if not items:
        return record
    runtime = record.lock.layers.runtime
    wanted = sorted(set(record.apt_runtime) - {deb.name for deb in runtime})
    extra = context.targets.layers(target, wanted)[1] if wanted else ()
    image = session.image([runtime, extra])
    with session.log.phase("import test"):
        reply = context.scripts.run(
            "imports",
            target,
            image,
            ImportPlan(items=items),
            log=session.log.sink(session.limits.log),
            limits=session.limits,
            mounts={"/in/wheel": wheel.path},
        )
    answers = [message for message in reply.messages if "module" in message]
    results = tuple(
        ImportResult(
            module=str(item["module"] or item["path"]),
            result=answer["result"] if answer.get("result") in ("ok", "noted") else "broken",
            detail=one_line(str(answer.get("detail", ""))),
        )
        for item, answer in zip(items, answers, strict=False)
    )
    for one in results:
        session.log.note(f"loading {one.module}: {one.result} {one.detail}")
    if len(results) < len(items):
        how = reply.exit.limit or f"exit status {reply.exit.status}"
        raise Refusal(Cause.IMPORT_ERROR, f"Loading the wheel's modules did not finish ({how}).")
    broken = [one for one in results if one.result == "broken"]
    if not broken and all(one.detail.startswith("SyntaxError") for one in results):
        broken = list(results)
    if broken:
        raise Refusal(
            Cause.IMPORT_ERROR,
            f"The module {broken[0].module} does not load: {broken[0].detail}",
            "If a library is missing from the link, add it to `ldflags` in a recipe.",
            subject=broken[0].module,
        )
    noted = (one for one in results if one.result == "noted")
    notes = [f"{one.module} did not import in the test: {one.detail}" for one in noted]
    return record.replace(imports=results, warnings=(*record.warnings, *notes[:5]))


def _to_load(contents: WheelContents, target: Target) -> list[ImportItem]:
    """List compiled modules and libraries; for a wheel with none, its top-level modules."""
    own = f"cpython-{target.python_digits}-{ARCH.triplet}.so"
    items: list[ImportItem] = []
    for path, one in contents.binaries.items():
        where = installed_path(path)
        if where and one.shared and LIBRARY_NAME.search(where):
            stem, _, suffix = posixpath.basename(where).partition(".")
            if suffix.startswith("cpython-") and suffix != own:
                continue  # prebuilt for another Python
            parts = [*where.split("/")[:-1], *([] if stem == "__init__" else [stem])]
            is_module = bool(parts) and one.initialises(parts[-1])
            importable = is_module and not any("." in part for part in parts)
            module = ".".join(parts) if importable else None
            extension = is_module or bool(TAGGED_NAME.search(where))
            items.append({"module": module, "path": where, "extension": extension})
    if not any(item["module"] for item in items):
        pattern = re.compile(r"([A-Za-z]\w*)(?:/__init__)?\.py")
        found = (pattern.fullmatch(installed_path(path) or "") for path in contents.files)
        names = sorted({match[1] for match in found if match} - {"setup", "test", "tests"})
        items += [{"module": name, "path": None, "extension": False} for name in names[:10]]
    return items
