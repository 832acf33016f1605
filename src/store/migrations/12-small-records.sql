-- Small records, whose command lines and output can be erased.
--
-- Events, steps and audit entries are append-only, so from here on they hold no such text. An event that has an audit
-- entry takes its operation's ID, kind, title and label from that operation.

-- The name of a command's only step, which starts and ends with it and has no row in `steps`.
ALTER TABLE operations ADD COLUMN only_step TEXT;
ALTER TABLE operations ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;

CREATE TABLE step_messages (
    operation INTEGER NOT NULL REFERENCES operations,
    ordinal   INTEGER NOT NULL,
    text      TEXT    NOT NULL,
    PRIMARY KEY (operation, ordinal)
) STRICT, WITHOUT ROWID;

DROP TRIGGER operations_move_forward;
CREATE TRIGGER operations_move_forward BEFORE UPDATE ON operations
WHEN NOT (
    OLD.state = 'queued' AND (NEW.state = 'queued' OR NEW.state = 'running' OR NEW.state = 'cancelled' OR NEW.state = 'failed')
    OR OLD.state = 'running' AND (NEW.state = 'running' OR NEW.state = 'succeeded' OR NEW.state = 'failed'
        OR NEW.state = 'cancelled' OR NEW.state = 'partially_succeeded')
    OR NEW.erased AND NEW.state = OLD.state AND NEW.exit_code IS OLD.exit_code AND NEW.failure_code IS OLD.failure_code
        AND NEW.finished_at IS OLD.finished_at
)
BEGIN SELECT RAISE(FAIL, 'forbidden transition: operations only move forward, and terminal ones never change'); END;

DROP TRIGGER operations_keep_identity;
CREATE TRIGGER operations_keep_identity
BEFORE UPDATE OF number, id, id_reversed, project, idempotency_key, kind, actor, retry_of ON operations
BEGIN SELECT RAISE(FAIL, 'what was asked for never changes'); END;

CREATE TRIGGER operations_keep_request BEFORE UPDATE OF request, erased ON operations
WHEN NOT NEW.erased OR OLD.finished_at IS NULL
BEGIN SELECT RAISE(FAIL, 'a request changes only by being erased, once it has ended'); END;

-- Events from before this version hold their operation's title.
DROP TRIGGER events_never_change;
CREATE TRIGGER events_never_change BEFORE UPDATE OF sequence, type, occurred_at, project, operation_id ON events
BEGIN SELECT RAISE(FAIL, 'events are append-only'); END;

CREATE TRIGGER events_lose_only_titles BEFORE UPDATE OF payload ON events
WHEN NEW.payload != json_remove(OLD.payload, '$.title')
BEGIN SELECT RAISE(FAIL, 'events are append-only'); END;

-- Output that is too short to be worth a file. It is never pruned.
CREATE TABLE short_logs (operation INTEGER PRIMARY KEY REFERENCES operations, frames BLOB NOT NULL) STRICT;

-- The other logs are pruned oldest first, within a project if that is over its share. Services' have project 0.
DROP TRIGGER kept_logs_add;
DROP TRIGGER kept_logs_remove;
DROP INDEX kept_logs_by_worth;
ALTER TABLE kept_logs DROP COLUMN precious;
ALTER TABLE facts DROP COLUMN kept_log_bytes;
ALTER TABLE kept_logs ADD COLUMN project INTEGER NOT NULL DEFAULT 0;
UPDATE kept_logs SET project = operations.project FROM operations WHERE id = name;
CREATE INDEX kept_logs_by_project ON kept_logs (project);

CREATE TABLE kept_log_totals (project INTEGER PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;
INSERT INTO kept_log_totals SELECT project, sum(bytes) FROM kept_logs GROUP BY project;

CREATE TRIGGER kept_logs_add AFTER INSERT ON kept_logs
BEGIN INSERT INTO kept_log_totals VALUES (NEW.project, NEW.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + NEW.bytes; END;

CREATE TRIGGER kept_logs_remove AFTER DELETE ON kept_logs
BEGIN UPDATE kept_log_totals SET bytes = bytes - OLD.bytes WHERE project = OLD.project; END;
