# shellcheck shell=bash
# When the clock steps, timeouts and order are unaffected.
. tests/reliability/system/common.sh

step() { echo "$1" >"$scratch/step" && mv "$scratch/step" "$scratch/clock"; }
step +0
serve env LD_PRELOAD="$(dpkg -L libfaketime | grep 'libfaketimeMT.so.1$')" \
    FAKETIME_TIMESTAMP_FILE="$scratch/clock" FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1

hold first >/dev/null
short=$(coyard run --detach --parallel --timeout 2s -- sleep 300)
before=$(coyard run --detach -- sh -c 'echo before >>order')
step -1h
after=$(coyard run --detach -- sh -c 'echo after >>order')
[[ $(field "$after" .created_at) < $(field "$before" .created_at) ]] || fail "the daemon's clock did not step"
expect 0 "^$after$" field last .id
expect 5 'timed out' coyard op wait --wait 1m "$short"
expect 7 'still queued' timeout 60 coyard op wait --wait 100ms "$after"
release first
coyard op wait "$after" >/dev/null
expect 0 '^before.after$' cat order
expect 0 true field "$before" '| .created_at <= .started_at and .started_at <= .finished_at'

long=$(hold long --timeout 30m)
step +2h
expect 0 '^x$' coyard run --parallel -- echo x
release long
expect 0 succeeded coyard op wait "$long"
