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
exec builder "$@"
