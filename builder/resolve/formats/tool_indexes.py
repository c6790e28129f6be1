"""The indexes that a project names for uv, Poetry or PDM."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from packaging.utils import canonicalize_name

from builder import files
from builder.model import Indexes
from builder.model.indexes import ALL, NOWHERE, UPSTREAM
from builder.resolve.formats.project_tables import Table, read_project, reading, uv_settings
from builder.resolve.lines import Requirements
from builder.resolve.options import index_address


def add_indexes(found: Requirements, folder: Path) -> dict[str, str]:
    """Add the indexes that a project searches. Returns the address of each that has a name."""
    with reading(folder):
        project, own_file = read_project(folder), folder / "uv.toml"
        uv = files.read_toml(own_file) if own_file.is_file() else uv_settings(project)
        tool, origin = project.get("tool", {}), str(folder / "pyproject.toml")
        pip = uv.get("pip", {})  # the settings of `uv pip`
        listed = [("uv", one) for table in (uv, pip) for one in _uv_indexes(table)]
        listed += [("poetry", one) for one in tool.get("poetry", {}).get("source", ())]
        listed += [("pdm", one) for one in tool.get("pdm", {}).get("source", ())]
        named, added = {"pypi": UPSTREAM}, Indexes(binary=_binary(uv))
        for owner, table in listed:
            name, address = canonicalize_name(table.get("name", "")), UPSTREAM
            if "url" in table:
                address = index_address(os.path.expandvars(table["url"]), folder, origin, found)
                address = _with_login(address, _login(owner, name, table))
            named[name] = address
            added = added.merge(_searched(owner, table, address))
        if uv.get("no-index") or pip.get("no-index"):
            added = added.replace(default=NOWHERE)
        found.indexes = found.indexes.merge(added)
        return named


def _uv_indexes(settings: Table) -> Iterator[Table]:
    """List uv's indexes, with its older settings in the form of the newer."""
    yield from settings.get("index", ())
    yield from ({"url": url} for url in settings.get("extra-index-url", ()))
    yield from ({"url": url, "format": "flat"} for url in settings.get("find-links", ()))
    if "index-url" in settings:
        yield {"url": settings["index-url"], "default": True}


def _searched(owner: str, table: Table, address: str) -> Indexes:
    """Say how an index takes part in the search for a name that is not pinned to it."""
    flat = (address,) if table.get("format") == "flat" or table.get("type") == "find_links" else ()
    priority = table.get("priority", "secondary" if table.get("secondary") else "primary")
    if table.get("explicit") or priority == "explicit":
        return Indexes(logins=(address,), flat=flat)
    if flat:
        return Indexes(find_links=flat, flat=flat)
    is_primary = owner == "poetry" and priority in ("primary", "default")
    replaces_pypi = table.get("default") or (owner == "pdm" and table.get("name") == "pypi")
    if address == UPSTREAM:  # PyPI by its name, or piwheels
        return Indexes() if "url" in table else Indexes(extra=(UPSTREAM,))
    if replaces_pypi:
        return Indexes(default=address)
    # With a primary source, Poetry asks PyPI only if that is listed too.
    return Indexes(extra=(address,), default=address if is_primary else UPSTREAM)


def _login(owner: str, name: str, table: Table) -> list[str]:
    """Find the user name and password that a tool would use for one of its indexes."""
    if owner == "pdm":
        return [os.path.expandvars(table.get(part, "")) for part in ("username", "password")]
    prefix = "UV_INDEX" if owner == "uv" else "POETRY_HTTP_BASIC"
    start = f"{prefix}_{name.upper().replace('-', '_')}"
    return [os.environ.get(f"{start}_{part}", "") for part in ("USERNAME", "PASSWORD")]


def _with_login(address: str, login: list[str]) -> str:
    parts = urlsplit(address)
    if not (any(login) and parts.hostname) or "@" in parts.netloc:
        return address
    userinfo = ":".join(quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{userinfo}@{parts.netloc}").geturl()


def _binary(uv: Table) -> dict[str, bool]:
    choices = {ALL: False} if uv.get("no-binary") else {ALL: True} if uv.get("no-build") else {}
    for key, only in (("no-binary-package", False), ("no-build-package", True)):
        choices |= {canonicalize_name(name): only for name in uv.get(key, ())}
    return choices
