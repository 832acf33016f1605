# shellcheck shell=bash
# A power cut loses nothing that anyone has seen: no reply, event, spawn or signal precedes its fsync.
. tests/reliability/system/common.sh

# Each fsync is slowed, so that anything that did not wait for it would be seen to pass it.
serve strace -f -y -v -xx -s 1000000 -o "$scratch/trace" -e inject=fsync,fdatasync:delay_enter=5000 \
    -e trace=pwrite64,fsync,fdatasync,sendmsg,execve,kill,pidfd_send_signal
tracer=$!
coyard --json events --follow >/dev/null 2>&1 &

coyard run -- true
for _ in {1..9}; do coyard --json run -- true | jq -r .operation_id; done >timed
callers=()
for project in {1..6}; do
    mkdir "$project"
    printf 'true\n%.0s' {1..5} | coyard batch --project "$project" --wait 5m - >/dev/null &
    callers+=($!)
done
for caller in "${callers[@]}"; do wait "$caller"; done
coyard op cancel --wait 1m "$(hold held)" >/dev/null
coyard daemon stop >/dev/null
wait "$tracer"

python3 "$here/fsync.py" "$scratch/trace" timed
