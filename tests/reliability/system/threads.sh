# shellcheck shell=bash
# When no thread or process can be made, the daemon says so, and recovers by itself.
. tests/reliability/system/common.sh

# The limit on processes does not bind root.
become_nobody --no-new-privs
pid=$(daemon_pid)
limit() { setpriv --reuid 65534 --regid 65534 --clear-groups prlimit --pid "$pid" "--nproc=$1:"; }
running=$(hold running)
# This leaves spare threads for connections, so that the calls below get in.
hog 8
coyard status >/dev/null
unhog
limit 1

expect 5 'temporarily unavailable' coyard --json run --parallel -- true
expect 0 SPAWN_FAILED field last .failure.code
hog 20
expect 7 'temporarily unavailable' coyard status
unhog
eventually coyard status
expect 0 cancelled coyard op cancel --wait 1m "$running"

limit "$(ulimit -Hu)"
expect 0 recovered coyard run -- echo recovered
expect 0 "^$pid$" daemon_pid
