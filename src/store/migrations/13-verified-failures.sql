-- How many submissions have failed on top of the tree since it last passed.
ALTER TABLE verified_trees ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;
