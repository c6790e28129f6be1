#!/bin/sh
# Starts builder in its container. Unless the host has the emulators, they are registered first.
set -eu
table=/proc/sys/fs/binfmt_misc
if [ -e $table/register ] || mount -t binfmt_misc binfmt_misc $table; then
    for processor in arm aarch64; do
        # Debian has no such file for a processor that the host itself is.
        line=$(grep -s '^:' /usr/lib/binfmt.d/qemu-$processor.conf) || continue
        [ -e $table/qemu-$processor ] || printf '%s\n' "$line" >$table/register
    done
fi
# Docker publishes a port past the host's firewall, so at first only private networks may build.
[ -e config.toml ] ||
    printf '[on_demand]\nclients = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]\n' >config.toml
exec builder "$@"
