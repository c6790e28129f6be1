import hashlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from builder.errors import UsageError
from builder.model.target import shipped_targets
from builder.resolve import requirements

HASH = "sha256:" + "ab" * 32
LINES = [
    "Requests[socks] >= 2.0 , <3",
    f"cffi==1.17.1 \\\n  --hash={HASH}",
    'pywin32; sys_platform == "win32"',
]
READ = ["requests[socks]<3,>=2.0", "cffi==1.17.1", 'pywin32; sys_platform == "win32"']
reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(tmp_path, text, name="r.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return requirements.read(tmp_path / name)


@reusing_tmp_path
@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "  ", "\t# café", " # a comment \\", "\n\n# x"]),
)
def test_any_way_of_saving_reads_the_same(tmp_path, encoding, newline, tail):
    text = "\n".join(line + tail for line in LINES).replace("\n", newline)
    found = read(tmp_path, text.encode(encoding)).lines
    assert [str(line.requirement) for line in found] == READ
    assert found[1].hashes == {HASH}


@reusing_tmp_path
@given(st.text("ab1=<>;[]'\" \\\n#-rec./@:", max_size=30))
def test_any_text_is_read_or_refused_with_its_line(tmp_path, text):
    try:
        assert all(line.origin.startswith(str(tmp_path)) for line in read(tmp_path, text).lines)
    except UsageError as error:
        assert "r.txt:" in error.message


def test_nesting_constraints_and_index_options(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/base.txt").write_text("b\n-c ../pins.txt\n")
    (tmp_path / "pins.txt").write_text("b<2\n")
    found = read(
        tmp_path, "a\n--requirement=sub\\base.txt\n--extra-index-url https://u:p@example.org/\n"
    )
    assert [line.requirement.name for line in found.lines] == ["a", "b"]
    assert [str(line.requirement) for line in found.constraints] == ["b<2"]
    assert found.indexes.extra == ("https://u:p@example.org/",)


def test_every_unsupported_line_is_named(tmp_path):
    text = "ok\n-e ./no\nx @ hg+https://me:secret@example.org/x\n-r r.txt\na --hash=md5:00\n-r gone.txt"
    with pytest.raises(UsageError) as caught:
        read(tmp_path, text)
    said = caught.value.message.splitlines()
    expected = [
        "2: There is no folder",
        "neither a folder nor a git+URL",
        "includes itself",
        "5: 'md5:00'",
        "6: Cannot read",
    ]
    assert all(part in line for part, line in zip(expected, said, strict=True))
    assert "secret" not in caught.value.message


def test_pyproject_and_pylock(tmp_path):
    found = read(tmp_path, '[project]\nname = "x"\ndependencies = ["a>1"]', "pyproject.toml")
    assert str(found.lines[0].requirement) == "a>1"
    with pytest.raises(UsageError, match="does not list"):
        read(tmp_path, '[project]\ndynamic = ["dependencies"]', "pyproject.toml")
    lock = f"""
        lock-version = "1.0"
        created-by = "a test"
        default-groups = ["main"]
        [[packages]]
        name = "a"
        version = "1"
        marker = "'main' in dependency_groups"
        sdist = {{ path = "a-1.tar.gz", hashes = {{ sha256 = "{HASH[7:]}" }} }}
        [[packages]]
        name = "b"
        version = "2"
        marker = "'dev' in extras"
        sdist = {{ path = "b-2.tar.gz", hashes = {{ sha256 = "{HASH[7:]}" }} }}
    """
    lines = read(tmp_path, lock, "pylock.toml").lines
    trixie = shipped_targets()["trixie"]
    assert [line.applies_to(trixie) for line in lines] == [True, False]
    assert lines[0].hashes == {HASH}


def test_the_hash_of_a_local_sdist_is_enforced(tmp_path):
    (tmp_path / "x-1.0.tar.gz").write_bytes(b"patched")
    right = hashlib.sha256(b"patched").hexdigest()
    assert read(tmp_path, f"./x-1.0.tar.gz --hash={HASH} --hash=sha256:{right}").sdists
    with pytest.raises(UsageError, match=f"r.txt:1: .* it has sha256:{right}"):
        read(tmp_path, f"./x-1.0.tar.gz --hash={HASH}")


def test_a_constraints_file_can_include_requirements(tmp_path):
    (tmp_path / "c.txt").write_text("a<2\n-r more.txt")
    (tmp_path / "more.txt").write_text("b")
    found = read(tmp_path, "-c c.txt")
    assert [str(line.requirement) for line in (*found.lines, *found.constraints)] == ["b", "a<2"]


X86_LOCK = f"""
    lock-version = "1.0"
    created-by = "pip"
    {{scope}}
    [[packages]]
    name = "a"
    version = "1"
    [[packages.wheels]]
    path = "a-1-cp313-cp313-manylinux2014_x86_64.whl"
    hashes.sha256 = "{HASH[7:]}"
"""


def test_a_pylock_with_only_a_wheel_for_x86_pins_the_version(tmp_path):
    found = read(tmp_path, X86_LOCK.format(scope=""), "pylock.toml")
    assert [(str(line.requirement), line.hashes) for line in found.lines] == [("a==1", set())]
    assert "no hash of a file of a 1 for armv7l" in found.warnings[0]


@pytest.mark.parametrize(
    "scope", ['requires-python = "==3.12.*"', """environments = ["sys_platform == 'darwin'"]"""]
)
def test_a_pylock_for_another_system_is_refused(tmp_path, scope):
    (found,) = read(tmp_path, X86_LOCK.format(scope=scope), "pylock.toml").scopes
    with pytest.raises(UsageError, match=r"pylock\.toml is (only )?for .* trixie"):
        found.check(shipped_targets()["trixie"])
