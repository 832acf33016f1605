# shellcheck shell=bash
# Out of descriptors, the daemon says so, still stops and finishes work, and recovers by itself.
. tests/reliability/system/common.sh

# Lowered afterwards, since a daemon that starts with few descriptors takes fewer connections.
serve env
pid=$(daemon_pid)
prlimit --pid "$pid" --nofile=300
finishing=$(hold finishing)
printf 'true\n%.0s' {1..20} | coyard batch --label queued - >/dev/null
# shellcheck disable=SC2016
coyard run --detach --parallel --label timed --timeout 3s -- sh -c 'echo $$ >pid; exec sleep 300' >/dev/null
eventually test -s pid

hog 400
expect 7 'open files' coyard run --key refused-then-run -- touch refused
release finishing
eventually test ! -e "/proc/$(<pid)"
unhog

eventually coyard status
expect 0 succeeded coyard op wait "$finishing"
expect 5 'timed out' coyard op wait --label timed
expect 0 '20 operations succeeded' coyard op wait --label queued
[[ ! -e refused ]] || fail "refused work ran"
coyard run --key refused-then-run -- touch refused
expect 0 "^$pid$" daemon_pid
