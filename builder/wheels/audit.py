"""Checks a wheel without trusting it. Every problem is gathered, then raised once."""

import base64
import csv
import email.parser
import hashlib
import posixpath
import re
import stat
import tempfile
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from packaging.metadata import parse_email
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder import targets
from builder.errors import Refusal
from builder.model import Target
from builder.text import size
from builder.wheels import elf
from builder.wheels.elf import Elf

MAX_FILES = 100_000
MAX_UNPACKED = 2 << 30
MAX_RATIO, RATIO_FROM = 100, 64 << 20
MAX_TEXT = 16 << 20
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_TAGGED = re.compile(r"\.(abi3|cpython-[^.]+)\.so$")
_OTHER_PLATFORM = re.compile(
    r"x86|amd64|x64|i[3-6]86|aarch64|arm64|armel|armv[568]|ppc|s390|mips|riscv|linux_?(32|64)"
    r"|android|bsd|solaris|musl",
    re.I,
)


@dataclass
class Contents:
    dist_info: str = ""
    metadata: bytes = b""
    files: dict[str, str] = field(default_factory=dict)
    elves: dict[str, Elf] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def arm(self) -> dict[str, Elf]:
        return {path: one for path, one in self.elves.items() if one.is_armhf}

    @property
    def sections(self) -> dict[str, dict[str, str]]:
        return {path: one.sections for path, one in self.arm.items()}

    @property
    def libraries(self) -> list[str]:
        """What it needs and does not bring along."""
        own = {name for p, one in self.arm.items() for name in (posixpath.basename(p), one.soname)}
        return sorted({name for one in self.arm.values() for name in one.needed} - own)

    def to_load(self, target: Target) -> list[dict[str, object]]:
        """Compiled modules and libraries; for a wheel with none, its top-level modules."""
        own = f"cpython-{target.python_short.replace('.', '')}-{targets.TRIPLET}.so"
        items: list[dict[str, object]] = []
        for path, one in self.arm.items():
            where = installed_path(path)
            if where and one.shared and _LIBRARY.search(where):
                stem, _, suffix = posixpath.basename(where).partition(".")
                if suffix.startswith("cpython-") and suffix != own:
                    continue  # prebuilt for another Python
                parts = [*where.split("/")[:-1], *([] if stem == "__init__" else [stem])]
                is_module = bool(parts) and one.initialises(parts[-1])
                importable = is_module and not any("." in part for part in parts)
                module = ".".join(parts) if importable else None
                extension = is_module or bool(_TAGGED.search(where))
                items.append({"module": module, "path": where, "extension": extension})
        if not any(item["module"] for item in items):
            pattern = re.compile(r"([A-Za-z]\w*)(?:/__init__)?\.py")
            found = (pattern.fullmatch(installed_path(path) or "") for path in self.files)
            names = sorted({match[1] for match in found if match} - {"setup", "test", "tests"})
            items += [{"module": name, "path": None, "extension": False} for name in names[:10]]
        return items


def installed_path(path: str) -> str | None:
    """Where a member lands in site-packages, if it does."""
    top, _, rest = path.partition("/")
    if not (top.endswith(".data") and rest):
        return path
    scheme, _, rest = rest.partition("/")
    return rest if scheme in ("purelib", "platlib") else None


def audit(
    path: Path, filename: str, name: str, version: str, target: Target, *, may_be_empty: bool
) -> Contents:
    """`may_be_empty` admits a metapackage: no files, but requirements."""
    contents = Contents()
    problems = _check_filename(filename, name, version, target)
    try:
        if path.stat().st_size > 64 << 20:
            _check_directory_size(path)
        with zipfile.ZipFile(path) as wheel:
            if unsafe := _check_members(wheel.infolist(), path.stat().st_size):
                problems += unsafe
            else:
                _read_members(wheel, contents)
                problems += _check_dist_info(wheel, contents, name, version, target)
                problems += _check_elves(contents)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, csv.Error) as error:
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
            "wrong-wheel",
            f"The wheel {filename[:120]} was refused: {'; '.join(problems[:5])}{more}.",
            "Tell the project's maintainers, or mend its build with a recipe.",
        )
    return contents


def _check_directory_size(path: Path) -> None:
    """zipfile loads the whole directory before anything can be counted."""
    with path.open("rb") as file:
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > 64 << 20:  # type: ignore[attr-defined]
        raise ValueError("its zip directory is over 64 MiB")


def _same_release(claimed: tuple[object, object], name: str, version: str) -> bool:
    try:
        return (canonicalize_name(str(claimed[0])), Version(str(claimed[1]))) == (
            name,
            Version(version),
        )
    except ValueError:
        return False


def _check_filename(filename: str, name: str, version: str, target: Target) -> list[str]:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,200}", filename):
        return ["its file name is not a wheel's"]
    try:
        owner, release, _, tags = parse_wheel_filename(filename)
    except ValueError:
        return ["its file name is not a wheel's"]
    problems = []
    if not _same_release((owner, release), name, version):
        problems.append(f"it is named for {owner} {release}, not {name} {version}")
    if targets.tag_ranks(target).keys().isdisjoint(tags):
        problems.append(f"its tags do not suit {target.name}")
    elif any(tag.platform != "any" and not tag.platform.endswith("armv7l") for tag in tags):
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


def _read_members(wheel: zipfile.ZipFile, contents: Contents) -> None:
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
                    contents.elves[member.filename] = elf.read(copy, member.file_size)
                elif _TAGGED.search(member.filename) and "darwin" not in member.filename:
                    contents.elves[member.filename] = Elf("not an ELF file")
        contents.files[member.filename] = digest.hexdigest()


def _check_dist_info(
    wheel: zipfile.ZipFile, contents: Contents, name: str, version: str, target: Target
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
    if targets.tag_ranks(target).keys().isdisjoint(t for line in lines for t in parse_tag(line)):
        problems.append(f"the tags in its WHEEL file do not suit {target.name}")
    return problems + _check_record(wheel, contents, texts["RECORD"].decode())


def _check_record(wheel: zipfile.ZipFile, contents: Contents, record: str) -> list[str]:
    rows = {row[0]: row[1:] for row in csv.reader(record.splitlines()) if len(row) == 3}
    unsigned = {f"{contents.dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    absent = rows.keys() - contents.files.keys() - unsigned
    problems = [f"RECORD lists {p!r}, which is absent" for p in sorted(absent) if p[-1:] != "/"]
    for path, sha256 in contents.files.items():
        if path in unsigned:
            continue
        stated, length = rows.get(path, ["", ""])
        algorithm, _, claimed = stated.partition("=")
        digest = bytes.fromhex(sha256)
        if algorithm in ("sha384", "sha512"):
            with wheel.open(path) as file:
                digest = hashlib.file_digest(file, algorithm).digest()  # type: ignore[call-overload]
        encoded = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        right_length = length in ("", str(wheel.getinfo(path).file_size))
        if claimed.rstrip("=") not in (encoded, digest.hex()) or not right_length:
            problems.append(f"RECORD is wrong about {path!r}")
    return problems


def _check_elves(contents: Contents) -> list[str]:
    """Packages do ship binaries for other machines; those must say so, or have an ARM twin."""
    twins = {posixpath.basename(path).partition(".")[0] for path in contents.arm}
    problems = []
    for path, one in contents.elves.items():
        if one.is_armhf:
            continue
        tagged = _TAGGED.search(path)
        labelled = _OTHER_PLATFORM.search(path.partition("/")[2].partition(".cpython-")[0])
        spare = posixpath.basename(path).partition(".")[0] in twins
        spare = spare and bool(tagged and tagged[1] != "abi3" and targets.TRIPLET not in path)
        if _LIBRARY.search(path) and installed_path(path) and not (labelled or spare):
            problems.append(f"{path} is {one.machine}, not 32-bit ARM hard-float")
        elif len(contents.warnings) < 10:
            contents.warnings.append(f"{path} is {one.machine} and will not run on the target.")
    return problems
