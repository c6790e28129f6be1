# Sourced by gcc.sh. Keeps the assembly of slow compiles in $COMPILE_CACHE, so that the job's next
# attempt need not make it again. compile_cache.py carries it there.
SLOW=200 # hundredths of a second; for a shorter compile the key would cost more than it saves

# Set `output`, and succeed if the command turns a source and its headers into that file alone.
is_cacheable() {
    output= previous=
    for argument; do
        [ "$previous" != -o ] || output=$argument
        previous=$argument
        case $argument in
        - | -E | --output-pch* | -f*coverage* | -fprofile* | -fdump* | -fstack-usage | -fmodules*)
            return 1
            ;;
        esac
    done
    [ "${output##*.}" = s ]
}

# Hash all that decides the assembly. Preprocessing notices a header that a repair has added.
key_of() {
    for argument; do
        shift
        [ "$argument" != "$output" ] || argument=-
        set -- "$@" "$argument"
    done
    sum=$({
        printf '%s\n' "$PWD" "$@"
        "$@" -E 2>/dev/null
        echo $?
    } | /usr/bin/sha256sum)
    echo "${sum%% *}"
}

reuse() {
    entry=$COMPILE_CACHE/earlier/$key
    [ -f "$entry.s.gz" ] && /bin/gzip -dc "$entry.s.gz" >"$output" 2>/dev/null || return 1
    [ ! -s "$entry.err" ] || /bin/cat "$entry.err" >&2
    echo "$key" >>"$COMPILE_CACHE/hits"
}

keep() {
    entry=$COMPILE_CACHE/new/$key
    [ -z "$messages" ] || printf '%s\n' "$messages" >"$entry.err"
    /bin/gzip -1 <"$output" >"$entry.s.gz"
}

read_clock() {
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
}

compile_or_reuse() {
    if ! is_cacheable "$@"; then
        compile "$@"
        return
    fi
    key= status=0
    if [ -d "$COMPILE_CACHE/earlier" ]; then
        key=$(key_of "$@")
        reuse && return
    fi
    read_clock
    started=$now
    compile "$@"
    read_clock
    if [ $status = 0 ] && [ $((now - started)) -ge $SLOW ]; then
        key=${key:-$(key_of "$@")}
        keep 2>/dev/null
    fi
}
