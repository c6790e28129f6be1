import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.upstream import pages
from tests.support.upstream import NOTICE

BASE = "http://127.0.0.1/simple/foo-bar/"
scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=12)


@pytest.mark.parametrize(
    ("filename", "version"),
    [
        ("foo_bar-1.0.tar.gz", "1.0"),
        ("Foo.Bar-1.0.ZIP", "1.0"),
        ("foo-bar-1.0-1.tar.bz2", "1.0.post1"),
        ("foo-bar-2rc1.tgz", "2rc1"),
        ("foo-bar-baz-1.0.tar.gz", "None"),
        ("foo-bar-1.0.linux-x86_64.tar.gz", "None"),
        ("foo-bar-latest.tar.gz", "None"),
        ("foo_bar-1.0.egg", "None"),
    ],
)
def test_free_form_sdist_names(filename, version):
    assert str(pages.sdist_version("foo-bar", filename)) == version


def test_a_mirror_with_a_string_serial_and_relative_links():
    entry = {"filename": "foo_bar-1.tar.gz", "url": "../../f/x.tar.gz", "yanked": "oops"}
    local = entry | {"url": "file:///etc/passwd"}
    body = json.dumps({"meta": {"_last-serial": "12"}, "files": [entry, local]})
    project = pages.parse("foo-bar", body.encode(), BASE)
    assert project.serial == 12
    assert [(f.url, f.yanked) for f in project.files] == [("http://127.0.0.1/f/x.tar.gz", "oops")]


@given(
    st.dictionaries(
        st.sampled_from(
            ["hashes", "yanked", "requires-python", "upload-time", "size", "core-metadata"]
        ),
        scalars | st.dictionaries(st.text(max_size=6), scalars, max_size=2),
    )
)
def test_odd_fields_never_lose_a_file(fields):
    body = json.dumps({"files": [{"filename": "foo_bar-1.tar.gz", "url": "x", **fields}, 7]})
    (file,) = pages.parse("foo-bar", body.encode(), BASE).files
    assert all(digest.isalnum() for digest in file.hashes.values())


@pytest.mark.parametrize("body", [b'{"files": [{"fi', b"{}", b"oops", b"<html><body><a href='x"])
def test_a_cut_off_page_is_not_an_empty_project(body):
    with pytest.raises(ValueError):
        pages.parse("foo-bar", body, BASE)


@pytest.mark.parametrize(
    "body",
    [
        NOTICE,
        b"<!DOCTYPE html><html><head><script src='app.js'></script></head><body></body></html>",
        b"<h1>503 Down for maintenance</h1><a href='/status'>status</a>",
        b'{"message": "maintenance"}',
    ],
)
def test_a_notice_is_not_an_empty_project(body):
    with pytest.raises(ValueError):
        pages.parse("foo-bar", body, BASE)


@pytest.mark.parametrize(
    "body",
    [
        b"<html><body></body></html>",
        b"<html><head><title>Links for Foo.Bar</title></head><body></body></html>",
        b'<html><head><meta name="pypi:repository-version" content="1.1"></head></html>',
        b'<html><body><a href="x">Foo_Bar-1.0-py2.7.egg</a></body></html>',
    ],
)
def test_a_project_may_have_no_usable_file(body):
    assert pages.parse("foo-bar", body, BASE).files == ()


@pytest.mark.parametrize(
    "body",
    [
        b'{"project-status": {"status": "quarantined"}, "files": [{"filename": "foo_bar-1.zip", "url": "x"}]}',
        b'{"meta": {"project-status": "quarantined"}, "files": []}',
        b'<html><head><meta name="pypi:project-status" content="quarantined"></head></html>',
    ],
)
def test_quarantine(body):
    project = pages.parse("foo-bar", body, BASE)
    assert (project.quarantined, project.files) == (True, ())
