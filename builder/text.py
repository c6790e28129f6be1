"""Outside text: decoding what people save, and making it safe to show."""

import codecs
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_USERINFO = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_QUERY = re.compile(r"(://[^\s?]{1,2000})\?[^\s'\"]+")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, width: int = 400) -> str:
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 3] + "..."


def redact(text: str) -> str:
    """Drop the parts of URLs that may hold credentials."""
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))


def encoding_of(head: bytes) -> str:
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return encoding
    sample = head[:200]
    if sample[1::2].count(0) * 3 > len(sample):
        return "utf-16-le"
    if sample[::2].count(0) * 3 > len(sample):
        return "utf-16-be"
    return "utf-8-sig"


def decode(data: bytes) -> str:
    """Text with plain newlines and spaces, from any encoding that editors and shells write."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    return text.translate({0xFEFF: None, 0x200B: None, 0xA0: " "})


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.1f}".removesuffix(".0") + f" {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
