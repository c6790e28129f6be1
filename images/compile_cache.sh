# Sourced by shim.sh with a compiler's command in "$@". Keeps the assembly of slow compiles in
# $COMPILE_CACHE, so that the job's next attempt need not make it again. See compile_cache.py.
SLOW=200 # hundredths of a second; for a shorter compile the key would cost more than it saves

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

clock() {
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
}

output= previous=
for argument; do
    [ "$previous" != -o ] || output=$argument
    previous=$argument
    case $argument in
    # These read or write more than the source, its headers and one file of assembly.
    - | -E | --output-pch* | -f*coverage* | -fprofile* | -fdump* | -fstack-usage | -fmodules*)
        exec "$@"
        ;;
    esac
done
case $output in *.s) ;; *) exec "$@" ;; esac

key=
if [ -d "$COMPILE_CACHE/earlier" ]; then
    key=$(key_of "$@")
    entry=$COMPILE_CACHE/earlier/$key
    if [ -f "$entry.s.gz" ] && /bin/gzip -dc "$entry.s.gz" >"$output" 2>/dev/null; then
        [ ! -s "$entry.err" ] || /bin/cat "$entry.err" >&2
        echo "$key" >>"$COMPILE_CACHE/hits"
        exit 0
    fi
fi

clock
started=$now
{ messages=$("$@" 2>&1 >&3); } 3>&1
status=$?
[ -z "$messages" ] || printf '%s\n' "$messages" >&2
# GCC's driver must see a signal as a signal, to report a crash or a lack of memory.
[ $status -le 128 ] || kill -$((status - 128)) $$
clock
if [ $status = 0 ] && [ $((now - started)) -ge $SLOW ]; then
    entry=$COMPILE_CACHE/new/${key:-$(key_of "$@")}
    {
        [ -z "$messages" ] || printf '%s\n' "$messages" >"$entry.err"
        /bin/gzip -1 <"$output" >"$entry.s.gz"
    } 2>/dev/null
fi
exit $status
