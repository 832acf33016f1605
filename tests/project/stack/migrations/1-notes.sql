CREATE TABLE IF NOT EXISTS notes (id serial, text text UNIQUE);
INSERT INTO notes (text) VALUES (:'tree') ON CONFLICT DO NOTHING;
