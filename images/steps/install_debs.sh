#!/bin/sh
# Installs the .debs mounted beside this script. Runs as root, with no network.
#
# Usage: install_debs.sh [LOADER LIBRARIES HELPERS [PYTHON]]
# With arguments, /tmp/native holds programs for the host's processor. They expect their LOADER
# and LIBRARIES at these paths. HELPERS and PYTHON name those to use.
set -eu
loader=${1:-} libraries=${2:-} helpers=${3:-} python=${4:-}
export DEBIAN_FRONTEND=noninteractive PATH=/tmp/helpers:/usr/sbin:/usr/bin:/sbin:/bin

# A first layer holds only unpacked files; maintainer scripts expect these as well.
if [ ! -e /var/lib/dpkg/status ]; then
    touch /var/lib/dpkg/status
    ln -s mawk /usr/bin/awk
    cp /usr/share/base-passwd/passwd.master /etc/passwd
    cp /usr/share/base-passwd/group.master /etc/group
fi
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d # start no services
chmod 755 /usr/sbin/policy-rc.d

# To unpack, dpkg starts five programs for each package. Emulated, they take most of the time.
borrowed=
if [ -n "$loader" ]; then
    folder=${loader%/*}
    borrowed="/tmp/helpers $loader $libraries"
    if [ ! -e "$folder" ]; then
        # A link, because base-files refuses a real /lib64.
        mkdir "/usr$folder"
        ln -s "usr$folder" "$folder"
        borrowed="$borrowed $folder /usr$folder"
    fi
    ln -s "/tmp/native/${loader##*/}" "$loader"
    ln -s /tmp/native "$libraries"
    mkdir /tmp/helpers
    (cd /tmp/native && cp $helpers /tmp/helpers)
fi

# apt has checked the dependencies; forcing only lets dpkg unpack everything in one go.
dpkg --force-depends --force-unsafe-io --path-exclude='/usr/share/doc/*' \
    --path-exclude='/usr/share/man/*' --path-exclude='/usr/share/locale/*' --unpack /debs/*.deb
/bin/rm -rf $borrowed

# Bytecode is the same on every machine, and the packages' scripts call Python by its full path.
[ -f "/usr/bin/$python" ] || python=
if [ -n "$python" ]; then
    mv "/usr/bin/$python" /tmp/emulated-python
    printf '#!/bin/sh\nexec /tmp/native/%s --library-path /tmp/native /tmp/native/%s "$@"\n' \
        "${loader##*/}" "$python" >"/usr/bin/$python"
    chmod 755 "/usr/bin/$python"
fi

dpkg --force-depends --force-unsafe-io --configure --pending

[ -z "$python" ] || mv /tmp/emulated-python "/usr/bin/$python"
