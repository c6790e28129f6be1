#!/bin/sh
# GCC finds this through COMPILER_PATH under the names of its own tools. Native and emulated
# builds both pass through it, so both get the same flags, and CFLAGS stays the package's own.
set -f
. "${0%/*}/settings"
. /scripts/images/shims/cores.sh
tool=${0##*/}
native=$NATIVE

# GCC does not know the baseline processor, so it takes -mcpu=native for its oldest, an ARMv5.
case $ON_BASELINE:$COLLECT_GCC_OPTIONS in
1:*"'-mcpu=arm10e'"*)
    for argument; do
        shift
        case $argument in
        -mcpu=arm10e) ;;
        -march=armv5te*) set -- "$@" "-march=armv7-a${argument#-march=armv5te}" ;;
        *) set -- "$@" "$argument" ;;
        esac
    done
    ;;
esac

case $tool in
ld)
    if [ -n "$STATIC_CXX" ]; then
        for argument; do
            shift
            [ "$argument" != -lstdc++ ] || argument=-l:libstdc++.a
            set -- "$@" "$argument"
        done
        # Hidden, since the process may have the system's copy too.
        set -- "$@" --exclude-libs=libstdc++.a
    fi
    # A bare -flto compiles the parts of a program one by one. Side by side gives the same bytes.
    case $COLLECT_GCC_OPTIONS in
    *"'-flto'"*) COLLECT_GCC_OPTIONS="'-flto=${BUILD_JOBS:-1}' $COLLECT_GCC_OPTIONS" ;;
    esac
    # GCC names its plug-in first, and the native linker needs a native one.
    if [ -n "$NATIVE_LD" ] && [ "$1" = -plugin ]; then
        shift 2
        exec $NATIVE_LD "$@" $LD_FLAGS
    fi
    exec /usr/bin/ld "$@" $LD_FLAGS
    ;;
as)
    [ -z "$native" ] || exec "$native/bin/as" "$@"
    exec /usr/bin/as "$@"
    ;;
f951)
    wait_for_core "$@"
    exec ${NATIVE_FORTRAN:-$GCC_DIR/f951} "$@" $FORTRAN_FLAGS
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

# After some repairs the wheel is judged by the warnings. A build system's probes are not in it.
case $PWD/$* in
*conftest.* | */CMakeScratch/* | */CMakeTmp/* | */meson-private/*) KEEP_WARNINGS= ;;
esac
# -w would silence those warnings. Without it, the flags that it overrode must go too.
case "$KEEP_WARNINGS: $* " in
1:*" -w "*)
    for argument; do
        shift
        case $argument in
        -w | -Werror* | -pedantic-errors) ;;
        *) set -- "$@" "$argument" ;;
        esac
    done
    ;;
esac

if [ -z "$native" ]; then
    set -- "$GCC_DIR/$tool" "$@"
else
    # A cross compiler has its own include path, so give it the guest's. -idirafter keeps those
    # directories behind -isystem and C_INCLUDE_PATH, where the built-in ones stand.
    set -- "$native/libexec/$tool" ${includes:+-nostdinc $includes $predefined} "$@"
fi

wait_for_core "$@"
{ messages=$("$@" $flags 2>&1 >&3); } 3>&1
status=$?
[ -z "$messages" ] || printf '%s\n' "$messages" >&2
# Some builds hide the messages, so build.py gets a copy.
printf '%s' "$messages" 2>/dev/null >"${0%/*}/last-messages"
if [ -n "$KEEP_WARNINGS" ] && [ $status = 0 ]; then
    printf '%s\n' "$messages" 2>/dev/null >>"/tmp/build/warnings-$tool"
fi
# GCC's driver must see a signal as a signal, to report a crash or a lack of memory.
[ $status -le 128 ] || kill -$((status - 128)) $$
exit $status
