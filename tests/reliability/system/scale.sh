# shellcheck shell=bash
# The large limits at their defaults, and resources back where they began after heavy use.
. tests/reliability/system/common.sh

# Otherwise glibc keeps some freed memory for each thread that has served a large request, which would hide a leak.
serve env MALLOC_ARENA_MAX=1 MALLOC_TRIM_THRESHOLD_=131072
pid=$(daemon_pid)
count() { find "/proc/$pid/$1" -mindepth 1 -maxdepth 1 | wc -l; }
# memory VmRSS|VmHWM, in MiB.
memory() { awk -v name="$1:" '$1 == name { print int($2 / 1024) }' "/proc/$pid/status"; }
at_most() { (($2 <= $3)) || { echo "$1 is $2, over $3" >&2 && false; }; }
# Only files that outlast the listing count. `du` may count both a segment and the one that replaces it.
log_mib() {
    local listing kib path total=0
    listing=$(find "$COYARD_HOME/logs" -ignore_readdir_race -printf '%k %p\n')
    while read -r kib path; do
        [[ ! -e $path ]] || total=$((total + kib))
    done <<<"$listing"
    echo $(((total + 1023) / 1024))
}
jobs_file() { awk -v count="$1" 'BEGIN { while (count--) print ":" }'; }

# This fills the pools of threads and connections.
jobs_file 200 | coyard batch --parallel --wait 5m - >/dev/null
python3 "$here/connections.py" drop 200
sleep 2
threads=$(count task) descriptors=$(count fd) resident=$(memory VmRSS)

expect 0 '^1073741824$' bash -c 'coyard run -- head -c 1G /dev/zero | wc -c'
at_most "the log of a 1 GiB line, in MiB," "$(log_mib)" 257
expect 0 'no longer kept' bash -c 'coyard logs --tail 1 >/dev/null'
at_most "peak memory, in MiB," "$(memory VmHWM)" $((resident + 32))
coyard --json run --key just-under -- head -c 255M /dev/zero >/dev/null
expect 0 "^$((255 << 20))$" bash -c 'coyard logs | wc -c'
printf 'yes\n%.0s' {1..12} | coyard batch --parallel --label endless --timeout 8s - >/dev/null
until coyard op wait --all --wait 500ms >/dev/null 2>&1 || (($? != 7)); do
    at_most "all logs, in MiB," "$(log_mib 2>/dev/null || true)" 2200
done
at_most "all logs, in MiB," "$(log_mib)" 2049

coyard queue pause >/dev/null
jobs_file 100000 | coyard batch --parallel --label many - >ids
expect 7 '100,000' coyard run --detach -- true
is_lean() { at_most "memory with 100,000 queued, in MiB," "$(memory VmRSS)" 64; }
eventually is_lean
coyard queue resume >/dev/null
python3 "$here/connections.py" drop 10000
# They come faster than they are closed, so for a moment the daemon may be at its limit.
eventually coyard daemon status
coyard op wait "$(sed -n 10000p ids)" >/dev/null
coyard op cancel --label many --state queued >/dev/null
coyard op wait --all >/dev/null
expect 0 '^$' coyard op list --label many --state queued,running,failed

is_back() {
    at_most threads "$(count task)" "$threads" && at_most descriptors "$(count fd)" $((descriptors + 8)) &&
        at_most "memory, in MiB," "$(memory VmRSS)" $((resident + 8))
}
eventually is_back
echo "threads, descriptors and MiB: $threads, $descriptors and $resident before; $(count task), $(count fd) and $(memory VmRSS) after"
expect 0 "^$pid$" daemon_pid
