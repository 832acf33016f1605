-- The numbers of the descriptors that its caller lent, as JSON. Null with `has_input` means standard input alone.
ALTER TABLE operations ADD COLUMN descriptors TEXT;
-- The numbers of the descriptors that are its terminal, as JSON, if it has one.
ALTER TABLE operations ADD COLUMN terminal TEXT;
