# shellcheck shell=bash
# What these checks share. Each runs in an empty project, with a daemon of its own.
. tests/tools.sh
here=$PWD/tests/reliability/system
enter_scratch

# expect STATUS PATTERN COMMAND...: it exits so, and what it prints matches.
expect() {
    local wanted=$1 pattern=$2 status=0 printed
    shift 2
    printed=$("$@" 2>&1) || status=$?
    [[ $status == "$wanted" && $printed =~ $pattern ]] || fail "$*: wanted $wanted and /$pattern/, got $status: $printed"
}

# For what the daemon announces with no event, such as giving back memory.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { "$@" || fail "this never held: $*"; }
        sleep 0.1
    done
}

# field OPERATION PATH
field() { coyard --json op show "$1" | jq -r ".data.operation$2"; }

daemon_pid() { coyard --json daemon start | jq .data.pid; }

# serve WRAPPER...: starts the daemon under another program.
serve() {
    "$@" coyard daemon serve 2>>"$scratch/daemon.log" &
    eventually coyard daemon status
}

# hold NAME [FLAG...]: starts a command that runs until `release NAME`, and prints its ID.
hold() {
    local latch=$scratch/$1.latch
    shift
    mkfifo -m 666 "$latch"
    # shellcheck disable=SC2016
    coyard run --detach "$@" -- sh -c 'touch "$0.reached"; read -r _ <"$0"; echo released' "$latch"
    eventually test -e "$latch.reached"
}

release() { echo >"$scratch/$1.latch"; }

# hog COUNT: holds that many connections open, until `unhog`.
hog() {
    coproc hogger { python3 "$here/connections.py" hold "$1"; }
    read -r _ <&"${hogger[0]}"
}

unhog() {
    local pid=${hogger_PID:?}
    echo >&"${hogger[1]}"
    wait "$pid"
}

# From here on, `coyard` runs as nobody, with these further options of setpriv.
become_nobody() {
    cp "$COYARD" "$scratch/coyard"
    rm "$scratch/bin/coyard"
    printf '#!/bin/sh\nexec setpriv --reuid 65534 --regid 65534 --clear-groups %s "%s/coyard" "$@"\n' "$*" "$scratch" \
        >"$scratch/bin/coyard"
    chmod 755 "$scratch" "$scratch/bin" "$scratch/bin/coyard" "$scratch/coyard"
    chown -R 65534 "$scratch"
}
