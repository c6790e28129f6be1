#!/bin/sh
# GCC finds this through COMPILER_PATH under the names of its own tools. Native and emulated
# builds both pass through it, so both get the same flags, and CFLAGS stays the package's own.
set -f
. "${0%/*}/settings"
tool=${0##*/}
native=$NATIVE

case $tool in
ld)
    # Always emulated: a 64-bit ld lays the output out differently.
    exec /usr/bin/ld "$@" $LD_FLAGS
    ;;
as)
    [ -z "$native" ] || exec $native /native/as "$@"
    exec /usr/bin/as "$@"
    ;;
cc1) flags=$C_FLAGS includes=$C_INCLUDES ;;
cc1plus) flags=$CXX_FLAGS includes=$CXX_INCLUDES ;;
lto1) flags=$LTO_FLAGS includes= ;;
esac

predefined="-include stdc-predef.h" # -nostdinc drops this implicit include
for argument; do
    case $argument in
    -nostdinc* | -isysroot* | --sysroot* | -fplugin*) native= ;;
    -ffreestanding | -fpreprocessed | -lang-asm) predefined= ;;
    esac
done

[ -n "$native" ] || exec "$GCC_DIR/$tool" "$@" $flags
# A cross compiler has its own include path, so give it the guest's. -idirafter keeps those
# directories behind -isystem and C_INCLUDE_PATH, where the built-in ones stand.
exec $native "/native/$tool" ${includes:+-nostdinc $includes $predefined} "$@" $flags
