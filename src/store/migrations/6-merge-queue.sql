
-- One move of a branch can now land several submissions.
UPDATE unsettled_plans SET plan = json_set(plan, '$.submissions', json_array(json(plan)));

-- The trees that have lately passed `verify`.
CREATE TABLE verified_trees (
    project INTEGER NOT NULL REFERENCES projects,
    tree    TEXT    NOT NULL,
    checks  TEXT    NOT NULL,  -- a fingerprint of what was run
    UNIQUE (project, tree, checks)
) STRICT;
