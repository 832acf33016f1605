-- Of the processes that it ran: microseconds in all, and the bytes of the largest.
ALTER TABLE operations ADD COLUMN cpu_time INTEGER;
ALTER TABLE operations ADD COLUMN peak_memory INTEGER;

-- Operations that were running when their daemon went, each with the latest attempt that carried on with its work.
CREATE TABLE continued (
    operation INTEGER PRIMARY KEY REFERENCES operations,
    latest    INTEGER NOT NULL
) STRICT;

CREATE INDEX continued_by_latest ON continued (latest);
