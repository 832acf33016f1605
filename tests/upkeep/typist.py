"""typist.py SHELL SET-UP TYPED EXPECTED...: see tests/upkeep/shells."""

import os
import pty
import re
import select
import signal
import sys

shell, set_up, *cases = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    os.execvpe(shell.split()[0], shell.split(), {**os.environ, "TERM": "dumb"})


def answer(typed, pattern):
    os.write(terminal, typed.encode())
    seen = ""
    while not (found := re.search(pattern, seen)):
        if not select.select([terminal], [], [], 60)[0]:
            sys.exit(f"{shell} did not answer {typed!r}; it showed {seen!r}")
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


try:
    answer(f"{set_up}; echo rea''dy\n", "ready")
    for typed, expected in zip(cases[::2], cases[1::2]):
        line = answer(f"{typed}\t\x14", r"<<([^<>]*)>>")[1].strip()
        if line != expected:
            sys.exit(f"{shell} completed {typed!r} to {line!r}, not {expected!r}")
    print(f"{shell}: {len(cases) // 2} lines completed")
finally:
    os.kill(pid, signal.SIGKILL)
