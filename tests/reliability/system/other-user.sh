# shellcheck shell=bash
# Another user cannot reach the daemon, and another user's process blocks only its own gates.
. tests/reliability/system/common.sh

# With this capability a command can become a user whom the daemon may not signal.
become_nobody --inh-caps +setuid --ambient-caps +setuid
echo 'cancel_grace = "100ms"' >"$COYARD_CONFIG"
pid=$(daemon_pid)
stranger() { setpriv --reuid 65533 --regid 65533 --clear-groups "$@"; }
expect 6 'denied' stranger "$scratch/coyard" run -- true
expect 2 'denied' stranger ls "$COYARD_HOME"
expect 0 "^$pid$" daemon_pid

mkfifo -m 666 "$scratch/immortal.latch"
trap 'timeout 1 tee "$scratch/immortal.latch" </dev/null || true; coyard daemon stop >/dev/null; rm -rf "$scratch"' EXIT
# shellcheck disable=SC2016
immortal=$(coyard run --detach -- setpriv --reuid 65533 sh -c 'echo $$; read -r _ <"$0"' "$scratch/immortal.latch")
has_started() { [[ -n $(coyard logs "$immortal") ]]; }
eventually has_started
next=$(coyard run --detach -- true)
expect 0 cancelled coyard op cancel --wait 1m "$immortal"
coyard daemon restart >/dev/null
shows_it() { [[ $(coyard status) == *"$immortal"*"$(coyard logs "$immortal")"* ]]; }
eventually shows_it
expect 0 elsewhere coyard run --project "$scratch" -- echo elsewhere
expect 0 queued field "$next" .state
release immortal
expect 0 succeeded coyard op wait --wait 1m "$next"
