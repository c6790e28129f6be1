"""Package indexes, the Debian archive and the verified download cache."""

from builder.upstream.cache import Cache
from builder.upstream.contents_index import ContentsIndex
from builder.upstream.debian import Debian
from builder.upstream.http import Http
from builder.upstream.package_index import KnownProjects, PackageIndex
from builder.upstream.pages import SDIST_SUFFIXES, File, Project
from builder.upstream.recipe_sources import Sources
