"""Checks a wheel without trusting it. Every problem is gathered, then raised once."""

import contextlib
import csv
import email.parser
import hashlib
import posixpath
import re
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO, cast

from installer.records import InvalidRecordEntry, RecordEntry, parse_record_file
from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder.errors import Refusal
from builder.model import Architecture, Cause, Target
from builder.model.architecture import ARCHITECTURES
from builder.text import size
from builder.wheels import elf
from builder.wheels.contents import LIBRARY_NAME, TAGGED_NAME, WheelContents, installed_path
from builder.wheels.elf import Elf

MAX_FILES = 100_000
MAX_UNPACKED = 2 << 30
MAX_RATIO, RATIO_FROM = 100, 64 << 20
MAX_TEXT = 16 << 20
_USUAL_PAGE = 4096
# Imports that only declare a namespace package or read its version do not count.
_IMPORT = re.compile(
    rb"^[ \t]*(?:from|import)[ \t]+(?!__future__|pkgutil|pkg_resources|importlib)", re.M
)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_STRONG_HASHES = ("sha256=", "sha384=", "sha512=")
# Short names must stand alone: libSDL2 is not for BSD, nor libmatrix64 for x64.
_OTHER_PLATFORM = (
    r"x86[_-]64|amd64|linux_?(32|64)|s390|riscv"
    r"|(?<![a-z])(x86|x64|i[3-6]86|armel|armv[568]\w*|(ppc|powerpc|mips)(64)?(le|el)?"
    r"|android|(free|open|net)?bsd|solaris|musl(linux)?)(?![a-z])"
)


def audit(
    path: Path, filename: str, name: str, version: str, target: Target, *, may_be_empty: bool
) -> WheelContents:
    """Check a wheel and list its contents. Raises Refusal.

    `may_be_empty` admits a metapackage: no files, but requirements.
    """
    contents = WheelContents()
    problems = _check_filename(filename, name, version, target)
    try:
        if path.stat().st_size > 64 << 20:
            _check_directory_size(path)
        with zipfile.ZipFile(path) as wheel:
            if unsafe := _check_members(wheel.infolist(), path.stat().st_size):
                problems += unsafe
            else:
                _read_members(wheel, contents, target.architecture)
                problems += _check_dist_info(wheel, contents, name, version, target)
                problems += _check_elves(contents, target.architecture)
    except (*_UNREADABLE, csv.Error, InvalidRecordEntry) as error:
        problems.append(f"it is not a readable wheel ({error})")
    inside = contents.dist_info + "/"
    if contents.dist_info and all(member.startswith(inside) for member in contents.files):
        if may_be_empty and parse_email(contents.metadata)[0].get("requires_dist"):
            contents.warnings.append("It has no files of its own, only requirements.")
        else:
            problems.append("it is empty")
    if problems:
        more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
        raise Refusal(
            Cause.WRONG_WHEEL,
            f"The wheel {filename[:120]} was refused: {'; '.join(problems[:5])}{more}.",
            "Tell the project's maintainers, or fix its build with a recipe.",
        )
    return contents


def refuse_bad_metadata(metadata: bytes) -> None:
    """Raise Refusal for a wheel's METADATA file that pip would not read."""
    fields, problem = parse_email(metadata)[0], "it is not in UTF-8"
    try:
        metadata.decode()
        problem = "it has no Metadata-Version"
        Version(fields.get("metadata_version", ""))
        for line in fields.get("requires_dist", []):
            problem = f"its requirement {line[:200]!r} is malformed"
            Requirement(line.strip())
    except (ValueError, RecursionError):
        remedy = "Use another release, or mend it with `patches` in a recipe."
        raise Refusal(
            Cause.BAD_SDIST, f"pip would refuse its metadata: {problem}.", remedy
        ) from None


def read_members(path: Path, architecture: Architecture) -> WheelContents:
    """Hash a wheel's members without judging it. One that is not safe to read has none."""
    contents = WheelContents()
    with contextlib.suppress(*_UNREADABLE):
        _check_directory_size(path)
        with zipfile.ZipFile(path) as wheel:
            if not _check_members(wheel.infolist(), path.stat().st_size):
                _read_members(wheel, contents, architecture)
                return contents
    return WheelContents()


def _check_directory_size(path: Path) -> None:
    """Refuse a huge zip directory, which zipfile would load before anything is counted."""
    with path.open("rb") as file:
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > 64 << 20:  # type: ignore[attr-defined]
        raise ValueError("its zip directory is over 64 MiB")


def _same_release(claimed: tuple[object, object], name: str, version: str) -> bool:
    try:
        stated = canonicalize_name(str(claimed[0])), Version(str(claimed[1]))
        return stated == (name, Version(version))
    except ValueError:
        return False


def _check_filename(filename: str, name: str, version: str, target: Target) -> list[str]:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,200}", filename):
        return ["its file name is not a wheel's"]
    try:
        owner, release, _, tags = parse_wheel_filename(filename)
    except ValueError:
        return ["its file name is not a wheel's"]
    problems, for_platforms = [], [tag for tag in tags if tag.platform != "any"]
    if not _same_release((owner, release), name, version):
        problems.append(f"it is named for {owner} {release}, not {name} {version}")
    if not target.installs(tags):
        problems.append(f"its tags do not suit {target.name}")
    elif any(not tag.platform.endswith(target.architecture.machine) for tag in for_platforms):
        problems.append("its tags claim another platform too")
    return problems


def _check_members(members: list[zipfile.ZipInfo], packed: int) -> list[str]:
    if len(members) > MAX_FILES:
        return [f"it has more than {MAX_FILES:,} files"]
    total = sum(member.file_size for member in members)
    if total > MAX_UNPACKED or (total > RATIO_FROM and total > packed * MAX_RATIO):
        return [f"it is a zip bomb or too large: {size(packed)} unpack to {size(total)}"]
    if any(not 0 <= member.header_offset < packed for member in members):
        return ["its zip directory is damaged"]
    problems, seen = [], set()
    for member in members:
        name, kind = member.orig_filename, stat.S_IFMT(member.external_attr >> 16)
        parts = name.removesuffix("/").split("/")
        odd = re.search(r"[\x00-\x1f\\]|^[A-Za-z]:", name) or len(name) > 1024
        if odd or {"", ".", ".."} & set(parts):
            problems.append(f"the path {name[:200]!r} is unsafe")
        elif kind not in (0, stat.S_IFREG, stat.S_IFDIR):
            problems.append(f"{name!r} is a symlink or special file")
        elif name in seen and not member.is_dir():
            problems.append(f"{name!r} is in it twice")
        elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            problems.append(f"{name!r} is neither stored nor deflated")
        seen.add(name)
    folders = {name[: match.start()] for name in seen for match in re.finditer("/", name)}
    return problems + [f"{name!r} is both a file and a folder" for name in sorted(seen & folders)]


def _read_members(
    wheel: zipfile.ZipFile, contents: WheelContents, architecture: Architecture
) -> None:
    for member in wheel.infolist():
        if member.is_dir():
            continue
        with wheel.open(member) as file:
            head = file.read(4)
            digest = hashlib.sha256(head)
            with tempfile.SpooledTemporaryFile(8 << 20) as copy:
                copy.write(head)
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
                    if head == elf.MAGIC:
                        copy.write(chunk)
                if head == elf.MAGIC:
                    contents.elves[member.filename] = elf.read(copy, member.file_size, architecture)
                elif TAGGED_NAME.search(member.filename) and "darwin" not in member.filename:
                    contents.elves[member.filename] = Elf("not an ELF file")
        contents.files[member.filename] = digest.hexdigest()
        is_small_init = member.filename.endswith("/__init__.py") and member.file_size < 1 << 16
        if is_small_init and not _IMPORT.search(wheel.read(member)):
            contents.inert.add(member.filename)


def _check_dist_info(
    wheel: zipfile.ZipFile, contents: WheelContents, name: str, version: str, target: Target
) -> list[str]:
    tops = {(installed_path(path) or "").partition("/")[0] for path in contents.files}
    infos = sorted(top for top in tops if top.lower().endswith(".dist-info"))
    if len(infos) != 1:
        return [f"it has {len(infos)} .dist-info folders, not one"]
    info, texts = infos[0], {}
    for part in ("METADATA", "WHEEL", "RECORD"):
        member = f"{info}/{part}"
        if member not in contents.files or wheel.getinfo(member).file_size > MAX_TEXT:
            return [f"its {part} is missing or over {size(MAX_TEXT)}"]
        texts[part] = wheel.read(member)
    contents.dist_info, contents.metadata = info, texts["METADATA"]
    problems = []
    metadata = parse_email(contents.metadata)[0]
    claimed = metadata.get("name"), metadata.get("version")
    if not _same_release(claimed, name, version):
        problems.append(f"its metadata is for {claimed[0]} {claimed[1]}, not {name} {version}")
    if canonicalize_name(info.removesuffix(".dist-info").rpartition("-")[0]) != name:
        problems.append(f"its {info} is another project's")
    headers = email.parser.BytesHeaderParser().parsebytes(texts["WHEEL"])
    lines = [str(line).strip() for line in headers.get_all("Tag", []) if len(str(line)) < 200]
    if not target.installs(t for line in lines for t in parse_tag(line)):
        problems.append(f"the tags in its WHEEL file do not suit {target.name}")
    return problems + _check_record(wheel, contents, texts["RECORD"].decode())


def _check_record(wheel: zipfile.ZipFile, contents: WheelContents, record: str) -> list[str]:
    rows = {row[0]: row for row in parse_record_file(filter(None, record.splitlines()))}
    unsigned = {f"{contents.dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    absent = rows.keys() - contents.files.keys() - unsigned
    problems = [f"RECORD lists {p!r}, which is absent" for p in sorted(absent) if p[-1:] != "/"]
    for path, sha256 in contents.files.items():
        _, stated, length = rows.get(path, (path, "", ""))
        # Some backends write the digest in hex, or pad it. Normalising rewrites RECORD anyway.
        if path in unsigned or stated == f"sha256={sha256}":
            continue
        entry = RecordEntry.from_elements(path, stated.rstrip("="), length)
        with wheel.open(path) as file:
            is_strong = stated.startswith(_STRONG_HASHES)
            if not (is_strong and entry.validate_stream(cast(BinaryIO, file))):
                problems.append(f"RECORD is wrong about {path!r}")
    return problems


def _check_elves(contents: WheelContents, architecture: Architecture) -> list[str]:
    """Refuse a library for another machine, unless its path says so or there is one for ours."""
    ours = {posixpath.basename(path).partition(".")[0] for path in contents.binaries}
    others = (one.path_words for one in ARCHITECTURES.values() if one != architecture)
    elsewhere = re.compile("|".join([_OTHER_PLATFORM, *others]), re.I)
    problems = []
    for path, one in contents.elves.items():
        is_library = LIBRARY_NAME.search(path) and installed_path(path)
        labelled = elsewhere.search(path.partition("/")[2].partition(".cpython-")[0])
        if is_library and not labelled and _USUAL_PAGE <= one.alignment < architecture.page_size:
            problems.append(f"{path} would not load on pages of {size(architecture.page_size)}")
        if not one.foreign:
            continue
        tagged = TAGGED_NAME.search(path)
        spare = posixpath.basename(path).partition(".")[0] in ours
        spare = spare and bool(tagged and tagged[1] != "abi3" and architecture.triplet not in path)
        if is_library and not (labelled or spare):
            problems.append(f"{path} is {one.foreign}, not {architecture.description}")
        elif len(contents.warnings) < 10:
            contents.warnings.append(f"{path} is {one.foreign} and will not run on the target.")
    return problems
