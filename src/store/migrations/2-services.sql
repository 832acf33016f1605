-- Each service as it was last started. A row outlives `down`, so that its log can still be found.
CREATE TABLE services (
    number     INTEGER PRIMARY KEY,
    project    INTEGER NOT NULL REFERENCES projects,
    name       TEXT    NOT NULL,
    instance   TEXT    NOT NULL UNIQUE,  -- new at each `up`, so that an old one cannot overwrite its successor
    definition TEXT    NOT NULL,
    port       INTEGER,
    state      TEXT    NOT NULL,
    pid        INTEGER,
    restarts   INTEGER NOT NULL,
    message    TEXT,
    log_offset INTEGER NOT NULL,  -- where the output of its latest process starts
    end_unseen INTEGER NOT NULL DEFAULT 0,  -- that process has ended unasked, and no daemon has learnt how
    since      INTEGER NOT NULL,
    UNIQUE (project, name)
) STRICT;

CREATE INDEX services_not_stopped ON services (project) WHERE state != 'stopped';

-- What `port = "auto"` stands for.
CREATE TABLE ports (
    port    INTEGER PRIMARY KEY,
    project INTEGER NOT NULL REFERENCES projects,
    service TEXT    NOT NULL,
    UNIQUE (project, service)
) STRICT;
