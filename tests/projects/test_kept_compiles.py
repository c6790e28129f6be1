import pytest

from builder.pipeline.lock_args import _surroundings
from builder.resolve import sdist
from tests.support.packages import archive
from tests.support.published import lock_of

FILES = {"a.c": "1", "a.h": "1", "setup.py": "1"}


@pytest.mark.parametrize(
    ("files", "changes", "is_same"),
    [
        ({"a.c": "2", "a.h": "2"}, {"epoch": 5, "environment": {"SOURCE_DATE_EPOCH": "5"}}, True),
        ({"b.h": ""}, {}, False),
        ({"setup.py": "2"}, {}, False),
        ({}, {"environment": {"FEATURE": "1"}}, False),
    ],
)
def test_the_preprocessor_is_skipped_only_if_no_header_can_have_appeared(
    tmp_path, files, changes, is_same
):
    def key(files, **changes):
        (tmp_path / "sdist").write_bytes(archive("a", "1.0", files)[1])
        return _surroundings(
            lock_of("a").replace(**changes), sdist.inspect(tmp_path / "sdist", 9999)
        )

    assert (key(FILES) == key(FILES | files, **changes)) == is_same
