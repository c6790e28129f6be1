#!/bin/sh
# Installs the .debs mounted beside this script. Runs as root, with no network.
#
# Usage: install_debs.sh [PYTHON]
# /tmp/native may hold programs for the host's processor: dpkg's helpers, and that PYTHON.
set -eu
python=${1:-}
# To unpack, dpkg starts five programs for each package. Emulated, they take most of the time.
export DEBIAN_FRONTEND=noninteractive PATH=/tmp/native/helpers:/usr/sbin:/usr/bin:/sbin:/bin

# A first layer holds only unpacked files; maintainer scripts expect these as well.
if [ ! -e /var/lib/dpkg/status ]; then
    touch /var/lib/dpkg/status
    ln -s mawk /usr/bin/awk
    cp /usr/share/base-passwd/passwd.master /etc/passwd
    cp /usr/share/base-passwd/group.master /etc/group
fi
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d # start no services
chmod 755 /usr/sbin/policy-rc.d

# apt has checked the dependencies; forcing only lets dpkg unpack everything in one go.
dpkg --force-depends --force-unsafe-io --path-exclude='/usr/share/doc/*' \
    --path-exclude='/usr/share/man/*' --path-exclude='/usr/share/locale/*' --unpack /debs/*.deb

# Bytecode is the same on every machine, and the packages' scripts call Python by its full path.
[ -f "/usr/bin/$python" ] || python=
if [ -n "$python" ]; then
    cp -p "/usr/bin/$python" /tmp/emulated-python
    ln -sf "/tmp/native/$python" "/usr/bin/$python"
fi

dpkg --force-depends --force-unsafe-io --configure --pending

[ -z "$python" ] || mv /tmp/emulated-python "/usr/bin/$python"
