# shellcheck shell=bash
# A power cut leaves an integration whole, or not reported done: each thing is on disk before whatever relies on it.
. tests/reliability/system/common.sh

export GIT_CONFIG_GLOBAL=$scratch/gitconfig
printf '[user]\nname = Tester\nemail = tester@example.com\n' >"$GIT_CONFIG_GLOBAL"
git init -q -b main
echo old >file
git add file && git commit -qm start
task=$(coyard task create Work)
coyard task claim "$task" >/dev/null
worktree=$(coyard task path "$task")
# The worker's own git syncs nothing.
(cd "$worktree" && echo new >file && mkdir directory && echo new >directory/added && git add -A && git commit -qm work)
coyard task submit "$task" --summary Done >/dev/null
git commit -q --allow-empty -m meanwhile
coyard daemon stop >/dev/null

serve strace -f -y -s 4096 -o "$scratch/trace" -e trace='fsync,fdatasync,?rename,?renameat,renameat2'
tracer=$!
coyard integrate "$task" --close >/dev/null
coyard daemon stop >/dev/null
wait "$tracer"

# first PATTERN [AFTER]: the number of the trace's first line that matches, after that one.
first() {
    grep -nE -- "$1" "$scratch/trace" | awk -F: -v after="${2:-0}" '$1 > after && !found++ { print $1 }' | grep . ||
        fail "nothing after line ${2:-0} of the trace matches $1"
}

# synced_between FIRST LAST PATH...
synced_between() {
    local path line
    for path in "${@:3}"; do
        line=$(first "sync\([0-9]+<$here_real/?$path>" "$1")
        ((line < $2)) || fail "$path was synced at line $line of the trace, and not between $1 and $2"
    done
}

here_real=$(pwd -P)
moved=$(first 'rename.*refs/heads/main\.lock')
indexed=$(first 'rename.*index\.coyard", .*/index"' "$moved")
recorded=$(first 'sync\(.*-wal>' "$moved")
removed=$(first "rename.*\"$worktree\"")

for object in $(git rev-list --objects --no-object-names 'main@{1}..main'); do
    synced_between 0 "$moved" ".git/objects/${object:0:2}/${object:2}" ".git/objects/${object:0:2}" .git/objects
done
synced_between 0 "$moved" .git/refs/heads/main.lock
synced_between "$moved" "$indexed" .git/refs/heads file directory/added directory '' .git/index.coyard
synced_between "$indexed" "$recorded" .git
((recorded < removed)) || fail "the worktree was removed before the integration was recorded"
