-- It is in no queue before this time.
ALTER TABLE operations ADD COLUMN due_at INTEGER;
-- It neither counts against `max_running` nor waits for it.
ALTER TABLE operations ADD COLUMN uncounted INTEGER NOT NULL DEFAULT 0;
-- The operation in whose turn it runs, in place of the project's own queue. Its own ID if it waits for no other there.
ALTER TABLE operations ADD COLUMN turn TEXT;
-- The batch that queued it. A batch's first operation, which has the next number, stores the `dependencies` and the
-- request's `after` for all of them.
ALTER TABLE operations ADD COLUMN batch INTEGER;
