"""Chooses what the import test loads from a wheel."""

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from builder.model import Target
from builder.sandbox.script_args import ImportItem
from builder.wheels.contents import LIBRARY_NAME, TAGGED_NAME, WheelContents, installed_path

MAX_TOP_LEVEL, MAX_SAMPLES = 20, 20
# A package's own tests and scripts need more than its requirements, or act when imported.
_NOT_FOR_USERS = re.compile(
    r"tests?|testing|test_\w*|\w+_tests?|conftest|setup|__main__"
    r"|benchmarks?|docs?|examples?|scripts?"
)
_OWN_TESTS = re.compile(r"tests?|testing")


def to_load(contents: WheelContents, target: Target, project: str) -> list[ImportItem]:
    """List the outermost packages and modules, every compiled one, and the plain libraries.

    Importing a package whose `__init__.py` imports nothing proves nothing, and neither does
    importing a namespace package, so a sample of the modules in them is listed too.
    """
    paths = sorted(filter(None, map(installed_path, contents.files)))
    modules = {name: path for path in paths if (name := _module_name(path, project))}
    inert = {installed_path(path) for path in contents.inert}
    packages = {name for name, path in modules.items() if path.endswith("/__init__.py")}
    active = {name for name in packages if modules[name] not in inert}

    top_level, samples = [], []
    for name in sorted(modules, key=lambda name: (name.count("."), name)):
        parents = {name.rsplit(".", up)[0] for up in range(1, name.count(".") + 1)}
        if not parents or (name in packages and parents.isdisjoint(packages)):
            top_level.append(name)
        elif parents.isdisjoint(active) and not name.rpartition(".")[2].startswith("_"):
            samples.append(name)
    # Those in real packages come first; a loose folder of modules is often only examples.
    samples.sort(key=lambda name: name.partition(".")[0] not in packages)

    def python(name: str, sample: bool) -> ImportItem:
        return ImportItem(module=name, path=None, extension=False, sample=sample)

    return [
        *(python(name, False) for name in top_level[:MAX_TOP_LEVEL]),
        *_compiled(contents, target),
        *(python(name, True) for name in samples[:MAX_SAMPLES]),
    ]


def all_modules(contents: WheelContents) -> list[str]:
    """Name every module of a wheel, whether or not it is one for users."""
    paths = filter(None, map(installed_path, contents.files))
    stems = {path.partition(".")[0] for path in paths if path.endswith((".py", ".pyc", ".so"))}
    return sorted(stem.removesuffix("/__init__").replace("/", ".") for stem in stems)


def is_own(contents: WheelContents, module: str) -> bool:
    """Whether a module would belong in one of the wheel's regular packages."""
    paths = set(map(installed_path, contents.files))
    parts = module.split(".")
    return any("/".join([*parts[:end], "__init__.py"]) in paths for end in range(1, len(parts)))


def _module_name(path: str, project: str) -> str | None:
    """Name the Python module at a path, unless it is one that users do not import."""
    if not path.endswith(".py"):
        return None
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    if not all(part.isidentifier() for part in parts):
        return None
    judged = parts[1:] if canonicalize_name(parts[0]) == project else parts
    return None if any(map(_NOT_FOR_USERS.fullmatch, judged)) else ".".join(parts)


def _compiled(contents: WheelContents, target: Target) -> Iterator[ImportItem]:
    own_suffix = f"{target.extension_tag}.so"
    for member, binary in contents.binaries.items():
        path = installed_path(member)
        if not (path and binary.shared and LIBRARY_NAME.search(path)):
            continue
        *folders, filename = path.split("/")
        stem, _, suffix = filename.partition(".")
        for_another_python = suffix.startswith("cpython-") and suffix != own_suffix
        if for_another_python or any(map(_OWN_TESTS.fullmatch, folders)):
            continue
        parts = folders if stem == "__init__" else [*folders, stem]
        is_module = bool(parts) and binary.initialises(parts[-1])
        importable = is_module and not any("." in part for part in parts)
        yield ImportItem(
            module=".".join(parts) if importable else None,
            path=path,
            extension=is_module or bool(TAGGED_NAME.search(path)),
            sample=False,
        )
