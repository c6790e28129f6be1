"""Chooses one release of numpy for the builds of a target to share, where it has to be built.

numpy takes many minutes to build, and nearly every week has a new release. A wheel that is compiled
against an earlier one works with all later ones of that major version. The choice follows from the
index and the target alone, so a lock never depends on what was built before.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.model import Target
from builder.resolve.releases import eligible
from builder.upstream import File

_YEAR_OF_PYTHON_3_0 = 2011  # as if there had always been a release each year


def shared_release(files: Sequence[File], own: Version, target: Target) -> Version:
    """Choose among numpy's `files`, for a project whose own day would give it the release `own`.

    That is the newest one on the day of the target's Debian release. For a newer Python or a newer
    major version of numpy, the day moves on to the end of the year in which that came out.
    """
    major = [f for f in files if f.version.major == own.major and not f.version.is_prerelease]
    first_year = min((file.uploaded.year for file in major if file.uploaded), default=0)
    python_year = _YEAR_OF_PYTHON_3_0 + Version(target.python_version).minor
    released = datetime.combine(target.released, datetime.min.time(), UTC)
    day = max(released, datetime(max(first_year, python_year) + 1, 1, 1, tzinfo=UTC))
    found = eligible(major, SpecifierSet(f"<={own}"), day)
    return found[0][0].version if found else own
