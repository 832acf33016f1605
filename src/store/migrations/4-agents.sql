-- When a name is used again, its old row goes.
CREATE TABLE agents (
    number       INTEGER PRIMARY KEY,
    name         TEXT    NOT NULL UNIQUE COLLATE NOCASE,
    project      INTEGER NOT NULL REFERENCES projects,
    role         TEXT    NOT NULL,
    state        TEXT    NOT NULL,
    provider     TEXT,
    operation_id TEXT    UNIQUE,  -- the spawn or launch that started it
    token_digest BLOB    NOT NULL UNIQUE,
    token_file   BLOB    NOT NULL,
    created_at   INTEGER NOT NULL
) STRICT;

CREATE INDEX agents_by_project ON agents (project);
CREATE INDEX active_agents ON agents (project) WHERE state = 'active';

-- An inbox's messages are numbered from 1, so two counters say which and how many are unread.
CREATE TABLE inboxes (
    number       INTEGER PRIMARY KEY,
    project      INTEGER NOT NULL REFERENCES projects,
    owner        TEXT    NOT NULL COLLATE NOCASE,
    received     INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL DEFAULT 0 CHECK (acknowledged <= received),
    UNIQUE (owner, project)
) STRICT;

CREATE TRIGGER inboxes_move_forward BEFORE UPDATE OF acknowledged ON inboxes WHEN NEW.acknowledged < OLD.acknowledged
BEGIN SELECT RAISE(ABORT, 'an acknowledgement is never taken back'); END;

CREATE TABLE messages (
    inbox    INTEGER NOT NULL REFERENCES inboxes,
    position INTEGER NOT NULL,
    id       TEXT    NOT NULL,
    sender   TEXT    NOT NULL,
    sent_at  INTEGER NOT NULL,
    text     TEXT    NOT NULL,
    UNIQUE (inbox, position)
) STRICT;

-- `progress` reads the journal through this, so that other events cost it nothing. Its query repeats the condition.
CREATE INDEX developments ON events (project) WHERE type GLOB 'task.*' OR type GLOB 'assignment.*' OR type GLOB 'agent.*';
