# shellcheck shell=bash
# A full disk refuses new work, but work can still finish and be cancelled, and nothing is lost.
. tests/reliability/system/common.sh

disk=$scratch/disk
mkdir "$disk"
mount -t tmpfs -o size=24m none "$disk"
trap 'coyard daemon stop >/dev/null; umount -l "$disk"; rm -rf "$scratch"' EXIT
export COYARD_HOME=$disk/home

fill() { ! cat /dev/zero 2>/dev/null >>"$disk/filler"; }
is_refused() { fill && ! coyard run --parallel --detach -- true; }
has_short_wal() { (($(stat -c %s "$COYARD_HOME/coyard.db-wal") == 256 << 10)); }

coyard run --key from-before -- echo remembered >/dev/null
finishing=$(hold finishing)
cancelled=$(hold cancelled --parallel)
printf 'true\n%.0s' {1..2000} | coyard batch --label withdrawn --after "$cancelled" --parallel - >/dev/null
printf 'echo x >>ran\n%.0s' {1..200} | coyard batch --label queued - >/dev/null
coyard queue pause >/dev/null

# At rest the database has given back most of its WAL, which leaves it the least room.
eventually has_short_wal
eventually is_refused
expect 7 'full.*same_id' coyard --json run --detach --key refused-then-run -- touch refused
expect 0 'disk is full' coyard status
expect 0 remembered coyard run --key from-before -- echo remembered
expect 0 'cancelled 2000' coyard op cancel --label withdrawn
fill
expect 0 cancelled coyard op cancel --wait 1m "$cancelled"
fill
release finishing
expect 0 succeeded coyard op wait --wait 1m "$finishing"
expect 0 true field "$finishing" .output_lost
# Whatever starts from here on must be able to end.
fill
coyard queue resume >/dev/null

fill
expect 0 stopped timeout 60 coyard daemon stop --drain
fill
expect 0 running coyard daemon start
expect 0 remembered coyard run --key from-before -- echo remembered
pid=$(daemon_pid)

rm "$disk/filler"
[[ ! -e refused ]] || fail "refused work ran"
coyard run --wait 1m --key refused-then-run -- touch refused
expect 0 '200 operations succeeded' coyard op wait --wait 1m --label queued
expect 0 "^$pid$" daemon_pid
expect 0 '^200 ' wc -l ran

# Output alone fills it, and an attached caller still gets all of that.
expect 0 '^30000000$' bash -c 'coyard run -- head -c 30000000 /dev/zero | wc -c'
expect 0 '^succeeded true$' field last '| "\(.state) \(.output_lost)"'
