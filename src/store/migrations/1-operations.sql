-- Times are microseconds since the Unix epoch. Order never depends on them, only on numbers.
--
-- A statement that has triggers and could ABORT makes SQLite copy each page that it changes. Inside a savepoint, letting
-- go of those copies takes time in proportion to all that the savepoint has changed. Each write is undone whole anyway,
-- so statements on `operations` FAIL instead, call no function and defer foreign keys, and the table is not STRICT.

CREATE TABLE projects (
    number  INTEGER PRIMARY KEY,
    path    BLOB    NOT NULL UNIQUE,
    paused  INTEGER NOT NULL DEFAULT 0,
    used_at INTEGER NOT NULL
) STRICT;

CREATE TABLE paused_gates (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE operations (
    number           INTEGER PRIMARY KEY,  -- acceptance order
    id               TEXT    NOT NULL,
    id_reversed      TEXT    NOT NULL UNIQUE,  -- so that one index finds an ID and any ending of one
    project          INTEGER NOT NULL REFERENCES projects DEFERRABLE INITIALLY DEFERRED,
    idempotency_key  TEXT    NOT NULL,
    kind             TEXT    NOT NULL,
    actor            TEXT    NOT NULL,
    title            TEXT    NOT NULL,
    label            TEXT,
    state            TEXT    NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    record           INTEGER NOT NULL DEFAULT 0,
    rank             INTEGER,  -- its place in queues once promoted; until then, its number
    lane             INTEGER REFERENCES projects DEFERRABLE INITIALLY DEFERRED,  -- the project whose gate it holds
    gates            TEXT    NOT NULL DEFAULT '[]',
    slots            TEXT    NOT NULL DEFAULT '[]',  -- one for each gate, once it runs
    dependencies     TEXT    NOT NULL DEFAULT '[]',
    has_input        INTEGER NOT NULL DEFAULT 0,
    retry_of         TEXT,
    exit_code        INTEGER,
    failure_code     TEXT,
    failure_message  TEXT,
    output_bytes     INTEGER NOT NULL DEFAULT 0,
    output_lost      INTEGER NOT NULL DEFAULT 0,
    created_at       INTEGER NOT NULL,
    started_at       INTEGER,
    finished_at      INTEGER,
    request          TEXT    NOT NULL,
    plan             TEXT,
    result           TEXT,
    UNIQUE (project, idempotency_key)
);

CREATE INDEX operations_by_state ON operations (state);
CREATE INDEX operations_by_project ON operations (project, state);
CREATE INDEX operations_by_label ON operations (label, state) WHERE label IS NOT NULL;
-- This is what keeps a chain of attempts from forking.
CREATE UNIQUE INDEX operations_by_retry ON operations (retry_of) WHERE retry_of IS NOT NULL;

CREATE TRIGGER operations_start_queued BEFORE INSERT ON operations WHEN NEW.state != 'queued'
BEGIN SELECT RAISE(FAIL, 'an operation starts out queued'); END;

CREATE TRIGGER operations_move_forward BEFORE UPDATE ON operations
WHEN NOT (
    OLD.state = 'queued' AND (NEW.state = 'queued' OR NEW.state = 'running' OR NEW.state = 'cancelled' OR NEW.state = 'failed')
    OR OLD.state = 'running' AND (NEW.state = 'running' OR NEW.state = 'succeeded' OR NEW.state = 'failed'
        OR NEW.state = 'cancelled' OR NEW.state = 'partially_succeeded')
)
BEGIN SELECT RAISE(FAIL, 'forbidden transition: operations only move forward, and terminal ones never change'); END;

CREATE TRIGGER operations_keep_identity
BEFORE UPDATE OF number, id, id_reversed, project, idempotency_key, kind, actor, request, retry_of ON operations
BEGIN SELECT RAISE(FAIL, 'what was asked for never changes'); END;

CREATE TRIGGER operations_stay BEFORE DELETE ON operations
BEGIN SELECT RAISE(FAIL, 'keys and outcomes are never pruned'); END;

-- A retry may be answered with an attempt that exists already. Its key and ID are spent all the same.
CREATE TABLE retry_requests (
    project         INTEGER NOT NULL REFERENCES projects,
    idempotency_key TEXT    NOT NULL,
    id              TEXT    NOT NULL UNIQUE,
    actor           TEXT    NOT NULL,
    request         TEXT    NOT NULL,
    answer          TEXT    NOT NULL,
    PRIMARY KEY (project, idempotency_key)
) STRICT, WITHOUT ROWID;

CREATE TABLE steps (
    operation     INTEGER NOT NULL REFERENCES operations,
    ordinal       INTEGER NOT NULL,
    name          TEXT    NOT NULL,
    state         TEXT    NOT NULL,
    message       TEXT,
    output_offset INTEGER NOT NULL,
    occurred_at   INTEGER NOT NULL,
    PRIMARY KEY (operation, ordinal)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER steps_never_change BEFORE UPDATE ON steps BEGIN SELECT RAISE(FAIL, 'steps are append-only'); END;
CREATE TRIGGER steps_stay BEFORE DELETE ON steps BEGIN SELECT RAISE(FAIL, 'steps are append-only'); END;

CREATE TABLE events (
    sequence     INTEGER PRIMARY KEY,
    type         TEXT    NOT NULL,
    occurred_at  INTEGER NOT NULL,
    project      INTEGER NOT NULL REFERENCES projects,
    operation_id TEXT,
    payload      TEXT    NOT NULL
) STRICT;

CREATE INDEX events_by_project ON events (project);

CREATE TRIGGER events_never_change BEFORE UPDATE ON events BEGIN SELECT RAISE(FAIL, 'events are append-only'); END;
CREATE TRIGGER events_stay BEFORE DELETE ON events BEGIN SELECT RAISE(FAIL, 'events are append-only'); END;

-- Each entry has the sequence number of the event that commits with it, and takes its time and project from there.
CREATE TABLE audit (
    sequence  INTEGER PRIMARY KEY REFERENCES events,
    operation INTEGER NOT NULL REFERENCES operations,
    action    TEXT    NOT NULL,
    actor     TEXT    NOT NULL,
    door      TEXT    NOT NULL
) STRICT;

CREATE INDEX audit_by_operation ON audit (operation);

CREATE TRIGGER audit_never_changes BEFORE UPDATE ON audit BEGIN SELECT RAISE(FAIL, 'the audit is append-only'); END;
CREATE TRIGGER audit_stays BEFORE DELETE ON audit BEGIN SELECT RAISE(FAIL, 'the audit is append-only'); END;

-- The padding keeps the variables in overflow pages, which secure_delete always zeroes. In a B-tree page, a copy
-- could outlive the row when SQLite rebalances.
CREATE TABLE environments (
    number    INTEGER PRIMARY KEY,
    traits    TEXT    NOT NULL,  -- [umask, limits]
    padding   BLOB    NOT NULL,
    variables BLOB    NOT NULL
) STRICT;

-- An environment is erased when nothing holds it. No foreign key: it would need an index on every commit's path.
CREATE TABLE environment_holds (
    holder      TEXT    PRIMARY KEY,
    environment INTEGER NOT NULL,
    expires_at  INTEGER
) STRICT, WITHOUT ROWID;

-- Ended operations whose processes may still be alive. Their gates stay shut.
CREATE TABLE leftovers (operation INTEGER PRIMARY KEY REFERENCES operations) STRICT;

-- Operations that were active in a backup. The original may have taken them further than their steps say.
CREATE TABLE restored (operation INTEGER PRIMARY KEY REFERENCES operations) STRICT;

-- Logs that are no longer being written, in the order in which they may be pruned.
CREATE TABLE kept_logs (
    number   INTEGER PRIMARY KEY,
    name     TEXT    NOT NULL UNIQUE,
    precious INTEGER NOT NULL,
    bytes    INTEGER NOT NULL
) STRICT;

CREATE INDEX kept_logs_by_worth ON kept_logs (precious);

CREATE TABLE facts (
    kept_log_bytes INTEGER NOT NULL,
    recovery       TEXT,
    recovery_head  INTEGER,
    home           BLOB  -- the data directory from which it was last served
) STRICT;

INSERT INTO facts VALUES (0, NULL, NULL, NULL);

CREATE TRIGGER kept_logs_add AFTER INSERT ON kept_logs
BEGIN UPDATE facts SET kept_log_bytes = kept_log_bytes + NEW.bytes; END;

CREATE TRIGGER kept_logs_remove AFTER DELETE ON kept_logs
BEGIN UPDATE facts SET kept_log_bytes = kept_log_bytes - OLD.bytes; END;
