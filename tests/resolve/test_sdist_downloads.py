from hypothesis import given
from hypothesis import strategies as st

from builder.model.download import Download
from builder.resolve.sdist_downloads import git_crates, wrap_downloads

COMMIT, DIGEST = "a" * 40, "b" * 64
WRAP = f"""# from the wrap database
[wrap-file]
source_url = https://example.org/z%20lib.tar.gz
source_hash = {DIGEST.upper()}
patch_url = https://example.org/patch.zip

[provide]
zlib = zlib_dep
"""


def test_a_wrap_pins_what_has_a_hash_or_a_whole_commit():
    assert wrap_downloads(WRAP.replace("\n", "\r\n")) == (
        Download(url="https://example.org/z%20lib.tar.gz", sha256=DIGEST),
        Download(url="https://example.org/patch.zip"),
    )
    git = "[wrap-git]\nurl = https://example.org/x.git\nrevision = "
    assert wrap_downloads(git + COMMIT)[0].is_pinned
    assert wrap_downloads(git + "v1.2") == (Download(git="https://example.org/x.git", ref="v1.2"),)


@given(st.integers(0, len(WRAP)), st.integers(0, 30), st.text(max_size=20))
def test_a_damaged_wrap_never_raises_or_gives_another_scheme(start, length, text):
    found = wrap_downloads(WRAP[:start] + text + WRAP[start + length :])
    assert all(one.address.startswith(("http://", "https://")) for one in found)


def test_git_crates_are_grouped_by_commit():
    entry = '[[package]]\nname = "{}"\nversion = "1.0.0"\nsource = "git+{}?branch=a%2Fb#' + COMMIT
    addresses = {"a": "https://example.org/x", "b": "https://example.org/x", "c": "file:///etc"}
    (crates,) = git_crates(['"\n'.join(entry.format(*pair) for pair in addresses.items()) + '"'])
    assert crates.download == Download(git="https://example.org/x", commit=COMMIT)
    assert (crates.reference, crates.names) == ({"branch": "a/b"}, ["a", "b"])
