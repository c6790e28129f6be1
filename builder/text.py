"""Outside text: decoding what people save, and making it safe to show."""

import json
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_USERINFO = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_QUERY = re.compile(r"(://[^\s?]{1,2000})\?[^\s'\"]+")


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, width: int = 400) -> str:
    """Make outside text fit on one printable line."""
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 3] + "..."


def redact(text: str) -> str:
    """Drop the parts of URLs that may hold credentials."""
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))


def decode(data: bytes) -> str:
    """Read a file that a person saved, as text with plain newlines and spaces."""
    text = data.decode(json.detect_encoding(data), "replace")  # UTF-8, or what a BOM says
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    return text.translate({0xFEFF: None, 0x200B: None, 0xA0: " "})


def size(count: float) -> str:
    """Write a number of bytes for people: 1.5 GiB."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.1f}".removesuffix(".0") + f" {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
