"""fsync.py TRACE IDS: checks the daemon's system calls, and counts the fsyncs of the operations listed in IDS.

A fact is a state that an operation has reached. It is durable once a write to the WAL has held it and an fsync of the WAL has returned.
"""

import collections
import re
import statistics
import sys

ID = rb"(?P<id>co-[0-9A-Z]{26})"
# A row of `operations` begins with the ID and the ID reversed, and the state follows the title.
STORED = re.compile(ID + rb"[0-9A-Z]{26}.{1,400}?(?P<what>queued|running|succeeded|failed|cancelled)", re.S)
EARLIER = {b"queued": [], b"running": [b"queued"], b"succeeded": [b"queued", b"running"], b"cancelled": [b"queued"]}
CANCEL_REQUESTED = "the only cancellation"
CLAIMS = {
    "acknowledgement": ("sendmsg", rb'"operation_id":"' + ID, b"queued"),
    "state": ("sendmsg", rb'"id":"' + ID + rb'",[^{}]*?"state":"(?P<what>\w+)"', None),
    "event": ("sendmsg", rb'"type":"operation\.(?P<what>\w+)"[^{}]*?"operation_id":"' + ID, None),
    "spawn": ("execve", rb"COYARD_OPERATION_ID=" + ID, b"running"),
}

written, durable, syncing = set(), set(), {}
fsyncs, accepted_at, answered_at = 0, {}, {}
checked = collections.Counter()

for line in open(sys.argv[1], "rb"):
    thread, call = line.split(maxsplit=1)
    call = re.sub(rb"(?:\\x[0-9a-f]{2})+", lambda run: bytes.fromhex(run[0].decode().replace("\\x", "")), call)
    name = call.split(b"(")[0].decode(errors="replace")
    is_wal = re.match(rb"\w+\(\d+<[^>]*-wal>", call)
    if name == "pwrite64" and is_wal:
        for fact in STORED.finditer(call):
            written.update((fact["id"], state) for state in [fact["what"], *EARLIER[fact["what"]]])
            accepted_at.setdefault(fact["id"], fsyncs)
        if b"operation.cancel_requested" in call:
            written.add(CANCEL_REQUESTED)
    if name in ("fsync", "fdatasync"):
        fsyncs += 1
        syncing[thread] = set(written) if is_wal else set()
    if thread in syncing and re.search(rb"\) += 0", call):
        durable |= syncing.pop(thread)
    if name in ("kill", "pidfd_send_signal") and b"SIGTERM" in call:
        assert CANCEL_REQUESTED in durable, "a signal came before its fsync"
        checked["signal"] += 1
    for claim, (its_call, pattern, needed) in CLAIMS.items():
        for found in re.finditer(pattern, call) if name == its_call else ():
            fact = (found["id"], needed or found["what"])
            fact = CANCEL_REQUESTED if fact[1] == b"cancel_requested" else fact
            assert fact in durable, f"this {claim} came before its fsync: {fact}"
            checked[claim] += 1
            if (claim, fact[1]) == ("state", b"succeeded"):
                answered_at.setdefault(fact[0], fsyncs)

assert checked.keys() == CLAIMS.keys() | {"signal"}, f"the trace lacks some kind of call: {checked}"
# On a slow machine, the erasing of secrets can fall inside a run.
costs = [answered_at[id] - accepted_at[id] for id in open(sys.argv[2], "rb").read().split()]
assert statistics.median(costs) == 2, f"these runs took {costs} fsyncs"
print(f"each followed its fsync: {dict(checked)}; fsyncs for each run: {costs}")
