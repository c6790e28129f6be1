#!/bin/sh
# Installs the .debs mounted beside this script. Runs as root, with no network.
set -eu
export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin:/sbin:/bin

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
dpkg --force-depends --force-unsafe-io --configure --pending
