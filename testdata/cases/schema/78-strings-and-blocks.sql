-- Several statements in one string (psql sends those joined by \; together), DO blocks, routines and savepoints.
-- setup
CREATE TABLE c78_notes (id int PRIMARY KEY);
CREATE FUNCTION c78_add(name text) RETURNS void LANGUAGE plpgsql AS
    $$BEGIN EXECUTE format('ALTER TABLE c78_notes ADD %I text DEFAULT %L', name, name); END$$;
INSERT INTO c78_notes VALUES (1);
-- changes
INSERT INTO c78_notes VALUES (2) \; ALTER TABLE c78_notes ADD a int DEFAULT 1 \; UPDATE c78_notes SET a = a + id \;
    ALTER TABLE c78_notes RENAME a TO b \; CREATE TABLE c78_second (id int PRIMARY KEY) \; INSERT INTO c78_second SELECT b FROM c78_notes;
DO $$ BEGIN
  FOR i IN 1..3 LOOP
    EXECUTE format('CREATE TABLE c78_day_%s (id int PRIMARY KEY, v text)', i);
    EXECUTE format('INSERT INTO c78_day_%s VALUES (%s, ''made in a loop'')', i, i);
    IF i = 2 THEN COMMIT; END IF;
  END LOOP;
  DROP TABLE c78_day_1, c78_day_3;
END $$;
SELECT c78_add(name) FROM unnest('{x,"y; DROP TABLE c78_notes"}'::text[]) name;
BEGIN;
SAVEPOINT kept;
ALTER TABLE c78_notes ADD kept int DEFAULT 5;
SAVEPOINT lost;
CREATE TABLE c78_lost (id int);
INSERT INTO c78_lost VALUES (1);
ALTER TABLE c78_notes RENAME TO c78_lost_name;
ROLLBACK TO lost;
INSERT INTO c78_notes (id) VALUES (3);
RELEASE kept;
CREATE TABLE c78_passing (id int);
INSERT INTO c78_passing VALUES (1);
DROP TABLE c78_passing;
TRUNCATE c78_second;
ALTER TABLE c78_second ADD required text NOT NULL;
INSERT INTO c78_second VALUES (1, 'after truncate');
COMMIT;
CREATE SCHEMA c78 CREATE TABLE inner_table (id int PRIMARY KEY) CREATE VIEW inner_view AS TABLE inner_table CREATE INDEX ON inner_table (id DESC);
INSERT INTO c78.inner_table VALUES (1);
