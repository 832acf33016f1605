
CREATE TABLE tasks (
    number      INTEGER PRIMARY KEY,
    id          TEXT    NOT NULL,
    id_reversed TEXT    NOT NULL UNIQUE,
    project     INTEGER NOT NULL REFERENCES projects,
    title       TEXT    NOT NULL,
    state       TEXT    NOT NULL,
    waiting_on  INTEGER NOT NULL,  -- how many of its dependencies are not closed
    base        TEXT,
    assignment  INTEGER REFERENCES assignments,  -- the current one
    created_by  TEXT    NOT NULL,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL
) STRICT;

CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX tasks_by_project ON tasks (project, state);
CREATE INDEX ready_tasks ON tasks (project) WHERE state = 'open' AND waiting_on = 0;

-- Long texts are kept apart, so that lists and changes of state never touch them.
CREATE TABLE task_texts (
    task        INTEGER PRIMARY KEY REFERENCES tasks,
    closure     TEXT,
    description TEXT    NOT NULL
) STRICT;

CREATE TABLE task_dependencies (
    task       INTEGER NOT NULL REFERENCES tasks,
    dependency INTEGER NOT NULL REFERENCES tasks,
    PRIMARY KEY (task, dependency),
    CHECK (dependency < task)  -- so there is never a cycle
) STRICT, WITHOUT ROWID;

CREATE INDEX task_dependants ON task_dependencies (dependency);

CREATE TABLE assignments (
    number           INTEGER PRIMARY KEY,
    id               TEXT    NOT NULL,
    id_reversed      TEXT    NOT NULL UNIQUE,
    task             INTEGER NOT NULL REFERENCES tasks,
    project          INTEGER NOT NULL REFERENCES projects,
    state            TEXT    NOT NULL,
    has_ended        INTEGER NOT NULL,
    has_feedback     INTEGER NOT NULL,
    owner            TEXT    NOT NULL,
    operation_id     TEXT    NOT NULL UNIQUE,
    directory        BLOB    NOT NULL,
    worktree         BLOB,
    worktree_removed INTEGER NOT NULL,
    branch           TEXT,
    base_commit      TEXT,
    created_at       INTEGER NOT NULL,
    updated_at       INTEGER NOT NULL,
    copied           TEXT    NOT NULL,
    integration      TEXT,
    submission       TEXT,
    feedback         TEXT
) STRICT;

CREATE INDEX assignments_by_task ON assignments (task);
CREATE INDEX assignments_by_project ON assignments (project);
CREATE INDEX assignments_by_owner ON assignments (project, owner) WHERE NOT has_ended;
-- This is what gives a task to one claimant.
CREATE UNIQUE INDEX one_assignment_at_a_time ON assignments (task) WHERE NOT has_ended;

-- The operations that an assignment had before its current one, whose logs are its earlier transcripts.
CREATE TABLE earlier_claims (assignment INTEGER NOT NULL REFERENCES assignments, operation_id TEXT NOT NULL) STRICT;

CREATE INDEX earlier_claims_by_assignment ON earlier_claims (assignment);

-- Plans that may have moved their target without that being recorded yet.
CREATE TABLE unsettled_plans (
    operation_id TEXT    PRIMARY KEY,
    project      INTEGER NOT NULL REFERENCES projects,
    plan         TEXT    NOT NULL
) STRICT;
