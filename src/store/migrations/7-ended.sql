-- For showing outcomes in the order in which they came.
CREATE INDEX operations_by_end ON operations (project, finished_at) WHERE finished_at IS NOT NULL AND NOT record;
CREATE INDEX failures_by_end ON operations (project, finished_at) WHERE state IN ('failed', 'partially_succeeded');
