# Sourced by gcc.sh and rust.sh. A build starts a compiler for each core of the machine. While other
# builds run, the host writes this one's share to a file, and the compilers beyond it wait here.

# Claim one of the first `share` places. Each is a file, which names the process that holds it.
take_core() {
    place=0
    while [ $((place += 1)) -le "$share" ]; do
        holder=
        read -r holder <"/tmp/build/cores/$place"
        if ! kill -0 "$holder"; then
            echo $$ >"/tmp/build/cores/$place"
            return
        fi
    done 2>/dev/null
    return 1
}

has_limit() {
    read -r share 2>/dev/null </in/cores/share
}

# Succeed for a compiler whose arguments have it read its standard input, or only preprocess.
is_in_pipeline() {
    previous=
    for argument; do
        case $previous:$argument in -o:-) ;; *:- | *:/dev/stdin | *:-E) return 0 ;; esac
        previous=$argument
    done
    return 1
}

# Takes the compiler's arguments.
wait_for_core() {
    has_limit || return 0
    # One in a pipeline, or that a compiler has started, may be what a holder waits for.
    ! is_in_pipeline "$@" && [ -z "$_BUILDER_HAS_CORE" ] || return 0
    export _BUILDER_HAS_CORE=1
    {
        flock 9
        while has_limit && ! take_core; do sleep 0.05; done
    } 9>/tmp/build/cores/queue
}
