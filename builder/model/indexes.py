"""Where a user's own files say that packages come from."""

from collections.abc import Callable

from builder.model.base import Model

# These stand where an address would. NOWHERE says that no index is to be asked.
UPSTREAM, NOWHERE = "upstream", "nowhere"
ALL = ":all:"


class LockedFiles(Model):
    """The files that a lock lists for a project, each an address with its hash as the fragment."""

    links: tuple[str, ...]
    index_unknown: bool = False  # the lock does not say which index they are from


class Indexes(Model):
    """The sources of one command or watch list. By default, there is only upstream."""

    default: str = UPSTREAM
    extra: tuple[str, ...] = ()  # searched before the default
    find_links: tuple[str, ...] = ()  # flat lists of files, searched before any index
    pinned: dict[str, str] = {}  # by project: the only index that it may come from
    flat: tuple[str, ...] = ()  # those of the pinned addresses that are flat lists of files
    locked: dict[str, LockedFiles] = {}
    # By project or ALL: True to take only wheels, and False to take only sdists.
    binary: dict[str, bool] = {}
    logins: tuple[str, ...] = ()  # more addresses, which count only for the logins in them

    def merge(self, other: "Indexes") -> "Indexes":
        """Add a later file's sources. No index is dropped, unless there is to be none at all."""
        keeps_default = other.default in (UPSTREAM, self.default) or self.default == NOWHERE
        displaced = () if keeps_default or self.default == UPSTREAM else (self.default,)
        return Indexes(
            default=self.default if keeps_default else other.default,
            extra=tuple(dict.fromkeys(self.extra + displaced + other.extra)),
            find_links=tuple(dict.fromkeys(self.find_links + other.find_links)),
            pinned=self.pinned | other.pinned,
            flat=tuple(dict.fromkeys(self.flat + other.flat)),
            locked=self.locked | other.locked,
            binary=self.binary | other.binary,
            logins=self.logins + other.logins,
        )

    def normalised(self, changed: Callable[[str], str]) -> "Indexes":
        """Put upstream last, and drop what only repeats it.

        Each address goes through `changed` first, which may find that it is UPSTREAM.
        """
        default, extra = changed(self.default), tuple(map(changed, self.extra))
        links = tuple(one for one in map(changed, self.find_links) if one != UPSTREAM)
        if default == NOWHERE:
            extra = ()
        elif UPSTREAM in extra:  # the user's own index wins, whichever option names it
            own = (one for one in (*extra, default) if one != UPSTREAM)
            default, extra = UPSTREAM, tuple(dict.fromkeys(own))
        pinned = {name: changed(address) for name, address in self.pinned.items()}
        locked = {name: one for name, one in self.locked.items() if pinned.get(name) != UPSTREAM}
        if default == UPSTREAM and not (extra or links):  # a lock's pins would only take up room
            pinned = {name: address for name, address in pinned.items() if address != UPSTREAM}
        return self.replace(
            default=default,
            extra=extra,
            find_links=links,
            pinned=pinned,
            locked=locked,
            flat=tuple(map(changed, self.flat)),
        )

    def only_binary(self, name: str) -> bool | None:
        """Whether only a project's wheels count, or only its sdists. None if both do."""
        return self.binary.get(name, self.binary.get(ALL))
