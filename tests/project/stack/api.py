import contextlib
import os

import flask
import psycopg2

app = flask.Flask(__name__)


@app.get("/api/notes")
def notes():
    with contextlib.closing(psycopg2.connect(os.environ["DATABASE_URL"])) as database:
        rows = database.cursor()
        rows.execute("SELECT text FROM notes ORDER BY id")
        return " ".join([os.environ["GREETING"], *(text for (text,) in rows)])
