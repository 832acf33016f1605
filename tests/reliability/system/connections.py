"""connections.py hold|drop COUNT: connects to the daemon in COYARD_HOME that many times."""

import itertools
import os
import socket
import sys

# Each is abandoned at another stage.
OPENINGS = [
    b"",
    b"GET /api",
    b"POST /api/v1/operations HTTP/1.1\r\nHost: coyard\r\nContent-Length: 4000000\r\n\r\n{",
    b"GET /api/v1/operations HTTP/1.1\r\nHost: coyard\r\n\r\n",
    b"GET /api/v1/events?tail=0&wait=3600 HTTP/1.1\r\nHost: coyard\r\n\r\n",
]


def connect(opening):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["COYARD_HOME"] + "/coyard.sock")
    try:
        connection.sendall(opening)
    except ConnectionError:
        pass  # It was turned away.
    return connection


mode, count = sys.argv[1], int(sys.argv[2])
if mode == "hold":
    held = [connect(b"GET /api/v1/events?after=99999999&wait=3600 HTTP/1.1\r\nHost: coyard\r\n\r\n") for _ in range(count)]
    print(flush=True)
    sys.stdin.readline()
else:
    for opening in itertools.islice(itertools.cycle(OPENINGS), count):
        connect(opening).close()
