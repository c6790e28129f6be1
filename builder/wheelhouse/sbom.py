"""Writes a wheelhouse's CycloneDX SBOM. The same contents always give the same text."""

import contextlib
import hashlib
import io
import json
import posixpath
import re
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import AttachedText, HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component
from cyclonedx.model.license import DisjunctiveLicense, License
from cyclonedx.output.json import JsonV1Dot6
from cyclonedx.spdx import fixup_id
from packageurl import PackageURL
from packaging.metadata import parse_email

from builder.model import Deb
from builder.resolve import metadata
from builder.sandbox import debs
from builder.text import decode
from builder.wheelhouse.contents import HEADER, Contents, HouseWheel, requirements_among

FetchDeb = Callable[[Deb], Path]
# auditwheel puts a hash in the name of each library that it bundles.
_BUNDLED = re.compile(r"[^/]+(?:\.libs|/\.libs)/([^/]+)-[0-9a-f]{8}([^/]*\.so[.\d]*)")


def sbom(contents: Contents, fetch: FetchDeb) -> str:
    """List each wheel with the libraries inside it, and each Debian package."""
    wheels = {one.name: _wheel(one, fetch) for one in contents.wheels}
    packages = {deb.name: _deb(deb, contents) for deb in contents.debs}
    hashes = sorted(digest for _, digest in contents.copies().values())
    serial = uuid.uuid5(uuid.NAMESPACE_OID, " ".join(hashes))
    bom = Bom(components=[*wheels.values(), *packages.values()], serial_number=serial)
    bom.metadata.timestamp = None  # type: ignore[assignment]
    bom.metadata.properties.add(Property(name="builder:note", value=HEADER))
    for name, required in requirements_among(contents.wheels).items():
        bom.register_dependency(wheels[name], [wheels[other] for other in required])
    for wheel in contents.wheels:
        bom.register_dependency(
            wheels[wheel.name], [packages[n] for n in wheel.apt if n in packages]
        )
    return JsonV1Dot6(bom).output_as_string(indent=1) + "\n"


def _wheel(wheel: HouseWheel, fetch: FetchDeb) -> Component:
    raw = parse_email(metadata.wheel_metadata(wheel.path))[0]
    classified = [
        line.rpartition(" :: ")[2] for line in raw.get("classifiers", ()) if "License ::" in line
    ]
    stated = raw.get("license", "").strip().removesuffix("UNKNOWN")
    # The old field may hold a licence's whole text, or a placeholder.
    is_name = stated and len(stated) < 80 and "\n" not in stated
    names = [raw["license_expression"]] if "license_expression" in raw else [stated] * bool(is_name)
    component = _component(wheel.filename, wheel.name, wheel.version, wheel.sha256)
    if not wheel.private:  # which would be taken for its namesake
        component.purl = PackageURL(type="pypi", name=wheel.name, version=wheel.version)
    with zipfile.ZipFile(wheel.path) as archive:
        texts = (
            _read(archive, name)
            for name in archive.namelist()
            if re.search(r"(?i)\.dist-info/(licenses/)?(licen[cs]e|copying)[^/]*$", name)
        )
        component.licenses.update(_licences(names or classified, stated or next(texts, "")))
        component.components.update(_libraries(wheel, archive, fetch))
        if wheel.record is None:
            component.components.update(_declared(wheel, archive))
    return component


def _libraries(wheel: HouseWheel, archive: zipfile.ZipFile, fetch: FetchDeb) -> Iterator[Component]:
    """List the libraries that a wheel carries. For ours, Debian has the version and licence."""
    record, members = wheel.read_record(), archive.namelist()
    copyrights = {
        match[1]: name
        for name in members
        if (match := re.search(r"/licenses/bundled/([^/]+)/copyright$", name))
    }
    owners: dict[str, Deb] = {}
    for deb in record.lock.bundling_debs if record else ():
        if deb.name in copyrights:
            with debs.payload(fetch(deb)) as payload:
                owners |= dict.fromkeys(map(posixpath.basename, payload.getnames()), deb)
    for match in filter(None, map(_BUNDLED.fullmatch, members)):
        with archive.open(match[0]) as file:
            digest = hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()
        owner, number = owners.get(match[1] + match[2]), re.search(r"\d[.\d]*\d|\d", match[2])
        version = owner.version if owner else number and number[0]
        component = _component(f"{wheel.filename}/{match[0]}", match[1], version, digest)
        if owner:
            component.purl = _debian_purl(owner)
            component.licenses.update(_debian_licences(_read(archive, copyrights[owner.name])))
        yield component
    for crate in record.lock.crates if record else ():
        place = f"{wheel.filename}/{crate.name}-{crate.version}"
        component = _component(place, crate.name, crate.version, crate.sha256)
        component.purl = PackageURL(type="cargo", name=crate.name, version=crate.version)
        yield component


def _declared(wheel: HouseWheel, archive: zipfile.ZipFile) -> Iterator[Component]:
    """List what a downloaded wheel's own SBOMs (PEP 770) say that it holds."""
    for member in archive.namelist():
        if re.search(r"\.dist-info/sboms/.*\.json$", member):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for number, one in enumerate(json.loads(_read(archive, member))["components"]):
                    if not str(one.get("purl")).startswith("pkg:pypi/"):
                        yield _as_declared(f"{wheel.filename}/{member}/{number}", one)


def _as_declared(place: str, declared: dict[str, Any]) -> Component:
    version = declared.get("version")
    component = _component(place, str(declared["name"]), version and str(version), None)
    component.purl = PackageURL.from_string(declared["purl"]) if "purl" in declared else None
    entries = (one.get("license", one) for one in declared.get("licenses", ()))
    names = (one.get("expression") or one.get("id") or one["name"] for one in entries)
    component.licenses.update(_licences(map(str, names)))
    return component


def _deb(deb: Deb, contents: Contents) -> Component:
    component = _component(posixpath.basename(deb.path), deb.name, deb.version, deb.sha256)
    component.purl = _debian_purl(deb)
    by_name = {one.name: place for one, place in contents.debs.items()}
    component.licenses.update(_debian_licences(debs.copyright_of(deb.name, by_name)))
    return component


def _debian_licences(text: str) -> list[License]:
    """Read a copyright file. Only one in Debian's format for machines names its licences."""
    return _licences(re.findall(r"^License:[ \t]*(\S.*)", text, re.M), text)


def _licences(names: Iterable[str], text: str = "") -> list[License]:
    """Describe licences by their names, or failing those by their text."""
    distinct = sorted({name.strip() for name in names} - {""})
    if len(distinct) == 1:  # the format allows an expression only by itself
        return [LicenseFactory().make_from_string(distinct[0])]
    if text and not distinct:
        return [DisjunctiveLicense(name="See the text", text=AttachedText(content=text))]
    return [
        DisjunctiveLicense(id=spdx) if (spdx := fixup_id(name)) else DisjunctiveLicense(name=name)
        for name in distinct
    ]


def _component(place: str, name: str, version: str | None, sha256: str | None) -> Component:
    hashes = [HashType(alg=HashAlgorithm.SHA_256, content=sha256)] if sha256 else []
    return Component(bom_ref=place, name=name, version=version, hashes=hashes)


def _debian_purl(deb: Deb) -> PackageURL:
    arch = {"arch": deb.path.removesuffix(".deb").rpartition("_")[2]}
    qualifiers = arch | ({"repository_url": deb.repository} if deb.repository else {})
    return PackageURL("deb", "debian", deb.name, deb.version, qualifiers)


def _read(archive: zipfile.ZipFile, member: str) -> str:
    with archive.open(member) as file:
        return decode(file.read(metadata.MAX_METADATA))
