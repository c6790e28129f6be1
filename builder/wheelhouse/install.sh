#!/bin/sh
# Written by builder.
# Installs this folder with no network: sh install.sh [VIRTUAL_ENVIRONMENT]
set -eu
python=@python@ version=@version@ system=@system@ pip=@pip@
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
venv=${1:-venv}

fail() {
    echo "error: $1" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Succeeds if the board has a package, or one that provides it.
is_installed() {
    dpkg-query --show --showformat '${db:Status-Status}:${Architecture} ${Package}, ${Provides},\n' |
        grep -E "^installed:(all|${system#* }) " | grep -qF -e " $1," -e " $1 ("
}

# apt takes from debs/ what the board lacks. It changes nothing if that would step a package back.
install_with_apt() {
    for deb in "$here"/debs/*.deb; do set -- "$@" "--with-source=$deb"; done
    as_root apt-get install --yes --no-remove --no-install-recommends \
        -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root "$@" ||
        fail "debs/ does not fit this board. Install$missing from its own archive, or build with --self-contained."
}

install_with_dpkg() {
    for deb in "$here"/debs/*.deb; do
        is_installed "$(dpkg-deb --field "$deb" Package)" || set -- "$@" "$deb"
    done
    as_root dpkg --install "$@"
}

[ ! -x "$venv/bin/python" ] || python=$venv/bin/python
found=$("$python" --version) || fail "This folder needs $python."
case $found in
"Python $version".*) ;;
*) fail "This folder is for Python $version, and $python is $found." ;;
esac

missing=
for package in $(tr -d '\r' <"$here/apt-packages.txt"); do
    is_installed "$package" || missing="$missing $package"
done
if [ -n "$missing" ]; then
    found="$(. /etc/os-release && echo "${VERSION_CODENAME:-}") $(dpkg --print-architecture)"
    [ "$found" = "$system" ] || fail "debs/ is for Debian $system, and this is $found. Install$missing."
    if command -v apt-get >/dev/null; then install_with_apt $missing; else install_with_dpkg; fi
fi

# Debian's Python comes without pip, so this folder has one. A wheel may have been built again
# under the same version, so each is installed anew.
[ -x "$venv/bin/python" ] || "$python" -m venv --without-pip "$venv"
cd -- "$venv" && venv=$PWD && cd -- "$here"
"$venv/bin/python" "$pip/pip" install --no-cache-dir --disable-pip-version-check --force-reinstall \
    @options@
if grep '^# Incomplete' requirements.txt >&2; then echo "Installed the rest in $venv."; else echo "Installed in $venv."; fi
