import contextlib
import io
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from builder.errors import Refusal
from builder.model.target import shipped_targets
from builder.wheels import tagging
from builder.wheels.audit import audit, refuse_bad_metadata
from tests.support.packages import elf_for_arm64, elf_header, wheel

X86 = elf_header(machine=3)


def check(tmp_path, package, may_be_empty=False, target="bookworm"):
    (tmp_path / "w").write_bytes(package[1])
    target = shipped_targets()[target]
    return audit(tmp_path / "w", package[0], "a", "1.0", target, may_be_empty=may_be_empty)


@pytest.mark.parametrize(
    ("package", "said"),
    [
        (wheel("b"), "named for b"),
        ((wheel("a")[0], wheel("b")[1]), "metadata is for b"),
        (wheel("a", "2.0"), "not a 1.0"),
        (("../a-1.0-py3-none-any.whl", wheel("a")[1]), "file name"),
        (wheel("a", tag="cp313-cp313-linux_armv7l"), "tags"),
        (wheel("a", tag="py3-none-linux_x86_64"), "tags"),
        (wheel("a", files={}), "empty"),
        (wheel("a", files={"../x.py": ""}), "unsafe"),
        (wheel("a", files={"/x.py": ""}), "unsafe"),
        (wheel("a", files={"x": "", "x/y": ""}), "both a file and a folder"),
        (wheel("a", files={"a-1.0.data/purelib/pip-99.dist-info/METADATA": ""}), "2 .dist-info"),
        (wheel("a", record="a.py,sha256=wrong,1\n"), "RECORD is wrong"),
        (wheel("a", files={"a/x.so": X86}), "not 32-bit ARM hard-float"),
        (wheel("a", files={"a/libSDL2.so": X86}), "libSDL2.so is 32-bit x86"),
        (wheel("a", files={"a/libmatrix64.so": X86}), "libmatrix64.so is 32-bit x86"),
        (wheel("a", files={"a/x.cpython-311-x86_64-linux-gnu.so": X86}), "not 32-bit ARM"),
        (wheel("a", files={"a/x.so": elf_header(flags=0x5000200)}), "soft-float"),
        (wheel("a", files={"a/x.abi3.so": "text"}), "not an ELF"),
        (wheel("a", files={"a/x.so": X86[:20]}), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, package, said):
    with pytest.raises(Refusal, match=said) as caught:
        check(tmp_path, package)
    assert caught.value.cause == "wrong-wheel"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            b"Metadata-Version: 2.1\nRequires-Dist: b\nRequires-Dist: pytz (>dev)",
            "pytz.* malformed",
        ),
        (b"Metadata-Version: 2.1\nAuthor: J\xf6rg", "not in UTF-8"),
        (b"Name: a", "no Metadata-Version"),
    ],
)
def test_metadata_that_pip_would_refuse(text, said):
    with pytest.raises(Refusal, match=said) as caught:
        refuse_bad_metadata(text)
    assert caught.value.cause == "bad-sdist"


def test_labelled_foreign_binaries_and_metapackages_pass_with_a_warning(tmp_path):
    contents = check(tmp_path, wheel("a", files={"a/x.so": elf_header(), "a/x86/libx.so": X86}))
    assert list(contents.binaries) == ["a/x.so"]
    assert "a/x86/libx.so" in contents.warnings[0]
    assert check(tmp_path, wheel("a", files={}, requires=["b"]), may_be_empty=True).warnings


@pytest.mark.parametrize(
    ("target", "path", "data", "said"),
    [
        ("trixie-arm64", "a/x.so", elf_for_arm64(16384), None),
        ("trixie-arm64", "a/x.so", elf_for_arm64(4096), "would not load on pages of 16 KiB"),
        ("trixie-arm64", "a/android/x.so", elf_for_arm64(4096), None),
        ("trixie-arm64", "a/x.so", elf_header(), "is 32-bit ARM, not 64-bit ARM"),
        ("trixie-arm64", "a/arm64/x.so", elf_header(), "not 64-bit ARM"),
        ("trixie-arm64", "a/linux-armv7l/x.so", elf_header(), None),
        ("trixie", "a/linux-aarch64/x.so", elf_for_arm64(), None),
        ("trixie", "a/alarm/x.so", elf_for_arm64(), "not 32-bit ARM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_processor_has_its_own_rules(tmp_path, target, path, data, said):
    with pytest.raises(Refusal, match=said) if said else contextlib.nullcontext():
        assert path in check(tmp_path, wheel("a", files={path: data}), target=target).elves


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.data())
def test_damage_is_refused_or_harmless(tmp_path, data):
    name, sound = wheel("a")
    expected = check(tmp_path, (name, sound)).files
    damaged = bytearray(sound)
    damaged[data.draw(st.integers(0, len(sound) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert check(tmp_path, (name, bytes(damaged))).files == expected
    except Refusal as refusal:
        assert refusal.cause == "wrong-wheel"


def test_a_stamped_wheel_is_still_sound(tmp_path):
    name, data = wheel("a")
    (tmp_path / "plain").write_bytes(data)
    tagging.stamp(tmp_path / "plain", tmp_path / "stamped", 3)
    assert check(
        tmp_path, (tagging.tagged_name(name, 3), (tmp_path / "stamped").read_bytes())
    ).files
    assert b"Build: 3\n" in zipfile.ZipFile(tmp_path / "stamped").read("a-1.0.dist-info/WHEEL")


@pytest.mark.parametrize(
    ("mode", "size", "said"), [(0o120777, 11, "symlink"), (0o100644, 70 << 20, "zip bomb")]
)
def test_links_and_bombs_are_refused(tmp_path, mode, size, said):
    (name, data), member = wheel("a"), zipfile.ZipInfo("x")
    member.external_attr, stream = mode << 16, io.BytesIO(data)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr(member, bytes(size), zipfile.ZIP_DEFLATED, compresslevel=1)
    test_refusals(tmp_path, (name, stream.getvalue()), said)
