"""The files of other tools that list requirements. Each module reads one format."""

import re
from pathlib import Path
from typing import Any

from builder import files
from builder.errors import UsageError
from builder.resolve.formats import poetry_lock, pylock, pyproject, uv_lock
from builder.resolve.lines import Requirements, Selection

# For the formats that are not read: by the end of the file's name, what to do instead.
_PIPENV = "Export it with `pipenv requirements --hash > requirements.txt`, and give that file."
_CONDA = "Export its PyPI packages with `pip freeze > requirements.txt`, and give that file."
_FOLDER = "Name the project's folder in place of this file, with --with-deps."
_REMEDIES = {
    "pipfile": _PIPENV,
    "pipfile.lock": _PIPENV,
    "pdm.lock": "Export it with `pdm export --prod -o requirements.txt`, and give that file.",
    "pixi.lock": _CONDA,
    "pixi.toml": _CONDA,
    ".yml": _CONDA,
    ".yaml": _CONDA,
    "setup.py": _FOLDER,
    "setup.cfg": _FOLDER,
}
_OTHERWISE = "Export it as a requirements.txt or a pylock.toml with its own tool, and give that."
# No line of a requirements file begins like JSON or like a TOML table.
_JSON, _TABLE = re.compile(r"\s*\{"), re.compile(r"^[ \t]*\[\[?[a-z]", re.M)


def read(path: Path, text: str, selection: Selection) -> Requirements | None:
    """Read a file by what it holds. Returns None for a plain requirements file."""
    name = path.name.lower()
    remedy = next((remedy for end, remedy in _REMEDIES.items() if name.endswith(end)), None)
    if remedy or _JSON.match(text):
        raise _not_read(path, remedy or (_PIPENV if '"pipfile-spec"' in text else _OTHERWISE))
    if not (name.endswith((".toml", "uv.lock", "poetry.lock")) or _TABLE.search(text)):
        return None
    data = files.read_toml(path)
    try:
        return _read_table(data, path, selection)
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is malformed: {error!r}.", "Correct or regenerate it.") from None


def _read_table(data: dict[str, Any], path: Path, selection: Selection) -> Requirements:
    if "lock-version" in data:
        return pylock.read(data, path, selection)
    if "python-versions" in data.get("metadata", {}):
        return poetry_lock.read(data, path, selection)
    if "version" in data and "requires-python" in data:
        return uv_lock.read(data, path, selection)
    if path.suffix.lower() == ".toml":
        return pyproject.read(data, path, selection)
    if path.name.lower().endswith(("uv.lock", "poetry.lock")):
        raise UsageError(f"{path} is not a whole lock file.", "Regenerate it.")
    raise _not_read(path, _OTHERWISE)


def _not_read(path: Path, remedy: str) -> UsageError:
    return UsageError(f"{path} is in a format that builder does not read.", remedy)
