# shellcheck shell=bash
# curl alone submits, replays, awaits and cancels an operation, and reads its log.
. tests/reliability/system/common.sh

coyard daemon start >/dev/null
api() { curl -sS -w ' %{http_code}' --unix-socket "$COYARD_HOME/coyard.sock" "${@:2}" "http://coyard/api/v1/$1"; }
post() { api operations -H "Idempotency-Key: $1" -d "{\"kind\":\"$2\",\"project\":\"$PWD\",\"request\":$3}"; }

job='{"argv":["sh","-c","echo hello; exec sleep 300"]}'
expect 0 '"replayed":false.* 202$' post from-curl command.run "$job"
expect 0 '"replayed":true.* 200$' post from-curl command.run "$job"
expect 0 '"retry":"new_id".* 409$' post from-curl command.run '{"argv":["true"]}'
id=$(api operations/last -w '' | jq -r .data.operation.id)
expect 0 '"text":"hello\\n"' api "operations/$id/logs?wait=60"
expect 0 ' 202$' post cancel-from-curl operation.cancel "{\"operation_id\":\"$id\"}"
expect 0 '"state":"cancelled"' api "operations/$id?wait=60"
expect 0 '^hello. 200$' api "operations/$id/output"

head -c 50M /dev/zero >large
expect 0 '4 MiB.* 413$' api operations -H 'Idempotency-Key: far-too-large' --data-binary @large
