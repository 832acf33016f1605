ALTER TABLE tasks ADD COLUMN name TEXT COLLATE NOCASE;
ALTER TABLE tasks ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
-- Only the code. Its sentence is made when it is read.
ALTER TABLE tasks ADD COLUMN attention TEXT;

CREATE UNIQUE INDEX tasks_by_name ON tasks (project, name) WHERE name IS NOT NULL;
CREATE INDEX tasks_in_claim_order ON tasks (project, priority DESC) WHERE state = 'open' AND waiting_on = 0;
CREATE INDEX tasks_needing_attention ON tasks (project) WHERE attention IS NOT NULL;

-- What a task's worker has told the operator, until that is dealt with.
CREATE TABLE worker_reports (
    task     INTEGER PRIMARY KEY REFERENCES tasks,
    gave_up  TEXT,    -- the reason
    question INTEGER  -- a position in the operator's inbox
) STRICT;

-- An edit can make a task come after a later one, so the check that it never does has to go.
CREATE TABLE dependencies (
    task       INTEGER NOT NULL REFERENCES tasks,
    dependency INTEGER NOT NULL REFERENCES tasks,
    PRIMARY KEY (task, dependency)
) STRICT, WITHOUT ROWID;

INSERT INTO dependencies SELECT task, dependency FROM task_dependencies;
DROP TABLE task_dependencies;
ALTER TABLE dependencies RENAME TO task_dependencies;
CREATE INDEX task_dependants ON task_dependencies (dependency);

-- A project's row outlives a stop.
CREATE TABLE fleets (
    project    INTEGER PRIMARY KEY REFERENCES projects,
    id         TEXT    NOT NULL,  -- its first start, which holds its environment and is part of its keys
    state      TEXT    NOT NULL,
    batch      INTEGER NOT NULL,  -- the number of its current integration, or else of the next
    provider   TEXT    NOT NULL,
    agents     INTEGER NOT NULL,
    attempts   INTEGER NOT NULL,
    timeout    TEXT    NOT NULL,
    integrate  INTEGER NOT NULL,
    push       INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    pause      TEXT
) STRICT;

-- The tasks whose latest worker a fleet started.
CREATE TABLE fleet_tasks (
    task           INTEGER PRIMARY KEY REFERENCES tasks,
    project        INTEGER NOT NULL REFERENCES fleets,
    agent          TEXT    NOT NULL,
    operation_id   TEXT    NOT NULL UNIQUE,
    is_running     INTEGER NOT NULL,
    attempts       INTEGER NOT NULL,
    failed_at_once INTEGER NOT NULL DEFAULT 0,  -- how many of those attempts did, since any worker did better
    not_before     INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX fleet_workers ON fleet_tasks (project) WHERE is_running;
CREATE INDEX fleet_failures ON fleet_tasks (project) WHERE failed_at_once;

-- `progress` reads the journal through these. Its query repeats their conditions.
DROP INDEX developments;
CREATE INDEX progress_events ON events (project)
WHERE type GLOB 'task.*' OR type GLOB 'assignment.*' OR type GLOB 'agent.*' OR type GLOB 'fleet.*';
CREATE INDEX message_events ON events (project, payload ->> 'to') WHERE type = 'message.sent';

UPDATE tasks SET attention = (
    SELECT CASE
        WHEN it.state = 'submitted' AND NOT has_feedback THEN iif(submission ->> 'commit' = base_commit, 'empty_submission', NULL)
        WHEN it.state IN ('working', 'rejected', 'submitted') AND agents.state != 'active' THEN 'worker_gone'
    END
    FROM assignments it LEFT JOIN agents ON agents.name = owner WHERE it.number = tasks.assignment
) WHERE state IN ('assigned', 'submitted');

UPDATE tasks SET attention = 'dependency_cancelled' WHERE state = 'open' AND number IN (
    SELECT task FROM task_dependencies JOIN tasks other ON other.number = dependency WHERE other.state = 'cancelled'
);
