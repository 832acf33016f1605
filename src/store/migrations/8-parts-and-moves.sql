-- Record operations that are too large for one commit. Each is recorded whole with its result, and its `total` items
-- are then written in parts, by the next daemon if need be.
CREATE TABLE deferred_writes (
    operation INTEGER PRIMARY KEY REFERENCES operations,
    effect    TEXT    NOT NULL,  -- on the operations that are its items
    done      INTEGER NOT NULL,
    total     INTEGER NOT NULL
) STRICT;

-- Which directory it is, wherever that is moved. NULL if the file system cannot tell.
ALTER TABLE projects ADD COLUMN identity TEXT;
CREATE INDEX projects_by_identity ON projects (identity) WHERE identity IS NOT NULL;
ALTER TABLE facts ADD COLUMN home_identity TEXT;

-- Where a project was when its operations up to `last_operation` were accepted.
CREATE TABLE former_paths (
    project        INTEGER NOT NULL REFERENCES projects,
    last_operation INTEGER NOT NULL,
    path           BLOB    NOT NULL
) STRICT;

CREATE INDEX former_paths_by_project ON former_paths (project, last_operation);
