#!/bin/sh
# Makes the x86-64 Rust pass for the target's own. install.py links this under each name below.
# A build sees a compiler whose host is its target, so nothing in it turns to cross-compiling.
here=/tmp/build/cross-rust
. $here/settings
rustc="/cross-rust/bin/rustc --sysroot /cross-rust"

case ${0##*/} in
cargo)
    # Given a target, cargo leaves --target off just those crates that run during the build.
    export CARGO_BUILD_TARGET="${CARGO_BUILD_TARGET:-$TRIPLE}" RUSTC=$here/rustc-for-cargo
    exec /cross-rust/bin/cargo "$@"
    ;;
host-cc)
    exec /cross-rust/bin/gcc -B/cross-rust/bin/ -B/cross-rust/libraries/ \
        -Wl,--dynamic-linker=/cross-rust/libraries/ld -fno-use-linker-plugin "$@"
    ;;
rustc) default="--target $TRIPLE" ;;
rustc-for-cargo) default="-C linker=$here/host-cc" ;;
esac

for argument; do
    case $argument in
    --target | --target=*) default= ;;
    -V | -vV | -Vv | --version | host-tuple | --print=host-tuple)
        answer=$($rustc "$@") || exit
        echo "$answer" | sed "s/x86_64-unknown-linux-gnu/$TRIPLE/"
        exit
        ;;
    esac
done
. /scripts/images/shims/cores.sh
wait_for_core "$@"
exec $rustc "$@" $default
