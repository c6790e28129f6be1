"""Something that a build would download: a file or a git commit."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from builder.model.base import Strict
from builder.model.fields import Sha256

DEBIAN = "debian:"  # begins an address that is relative to Debian's mirror
_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?/[!-~]*"


def _address(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            # The address ends up in the record, which is public.
            raise ValueError(f"write it like {example}, with any login in ~/.netrc instead")
        return text

    return AfterValidator(check)


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/") or not path.strip("./") or "\0" in path:
        raise ValueError("write a path inside the sdist, like third_party/zlib")
    return path


_AS_TYPED = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
FileAddress = Annotated[
    str,
    _address(rf"https?://{_SERVER}|{DEBIAN}pool(/\w[\w.+~-]*)+", "https://example.org/x.tar.gz"),
]
GitAddress = Annotated[
    str, _address(rf"(?:(?:https?|git)://|ssh://(?:\w+@)?){_SERVER}", "https://example.org/x.git")
]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$"), _AS_TYPED]
InnerPath = Annotated[str, AfterValidator(_inside)]


class Download(Strict):
    """docs/recipes.md describes each key. In a lock, `sha256` is set for a commit too."""

    url: FileAddress | None = None
    sha256: Annotated[Sha256, _AS_TYPED] | None = None
    git: GitAddress | None = None
    commit: Commit | None = None
    ref: Annotated[str, Field(pattern=r"^\w[\w+-]*([./][\w+-]+)*$")] | None = None
    folder: InnerPath | None = None
    file: InnerPath | None = None
    from_sdist: bool = False  # no person chose this address, so `source_hosts` must allow it

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, table: Any) -> Any:
        """Read keys in any case, and take a value that is still blank for a missing one."""
        if not isinstance(table, dict):
            return table
        return {str(key).lower(): value for key, value in table.items() if value != ""}

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if bool(self.url) == bool(self.git):
            raise ValueError("give either `url` or `git`")
        if self.url and (self.commit or self.ref):
            raise ValueError("`commit` and `ref` go with `git`, not with `url`")
        if self.file and (self.git or self.folder):
            raise ValueError("`file` goes with neither `git` nor `folder`")
        if self.address.startswith(DEBIAN) and not (self.folder or self.file):
            raise ValueError("give a `folder` or a `file` to put it in")
        return self

    @property
    def address(self) -> str:
        return self.url or self.git or ""

    @property
    def place(self) -> str:
        """The address, without the endings that make no difference to git."""
        return self.git.rstrip("/").removesuffix(".git") if self.git else self.address

    @property
    def is_pinned(self) -> bool:
        return bool(self.commit if self.git else self.sha256)

    @property
    def needs_no_login(self) -> bool:
        """Whether it is fetched without one, or is a file of Debian's."""
        return self.from_sdist or self.address.startswith(DEBIAN)

    @property
    def is_served(self) -> bool:
        """Whether the build is to download it from the sandbox's proxy."""
        return bool(self.url) and not (self.folder or self.file)


def _pinned(download: Download) -> Download:
    if not download.is_pinned:
        raise ValueError(f"fill in its `{'commit' if download.git else 'sha256'}`")
    return download


PinnedDownload = Annotated[Download, AfterValidator(_pinned)]
