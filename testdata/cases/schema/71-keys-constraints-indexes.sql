-- Keys replaced, and constraints, foreign keys and indexes made, validated, renamed and dropped, also concurrently.
-- setup
CREATE TABLE c71_teams (id int PRIMARY KEY, code text NOT NULL, during int4range);
CREATE TABLE c71_players (id int, team int, shirt int);
INSERT INTO c71_teams VALUES (1, 'a', '[1,2)'), (2, 'b', '[2,3)');
INSERT INTO c71_players VALUES (1, 1, 7), (1, 1, 7), (2, 2, -1), (3, 9, 8);
-- changes
BEGIN;
DELETE FROM c71_players WHERE ctid = (SELECT min(ctid) FROM c71_players WHERE id = 1);
ALTER TABLE c71_players ADD PRIMARY KEY (id);
UPDATE c71_players SET shirt = 10 WHERE id = 1;
COMMIT;
ALTER TABLE c71_players ADD CONSTRAINT c71_positive CHECK (shirt > 0) NOT VALID,
    ADD CONSTRAINT c71_plays_for FOREIGN KEY (team) REFERENCES c71_teams ON DELETE CASCADE NOT VALID;
UPDATE c71_players SET shirt = 1, team = 2 WHERE id > 1;
ALTER TABLE c71_players VALIDATE CONSTRAINT c71_positive, VALIDATE CONSTRAINT c71_plays_for;
ALTER TABLE c71_players ALTER CONSTRAINT c71_plays_for DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE c71_players RENAME CONSTRAINT c71_positive TO c71_numbered;
ALTER TABLE c71_players ADD CONSTRAINT c71_low CHECK (shirt < 5) NOT VALID;
DELETE FROM c71_teams WHERE id = 2;
CREATE UNIQUE INDEX CONCURRENTLY c71_by_code ON c71_teams (code);
BEGIN;
ALTER TABLE c71_teams DROP CONSTRAINT c71_teams_pkey CASCADE;
INSERT INTO c71_teams VALUES (1, 'same id', '[5,6)');
ALTER TABLE c71_teams ADD CONSTRAINT c71_teams_key PRIMARY KEY USING INDEX c71_by_code;
UPDATE c71_teams SET id = 3 WHERE code = 'a';
COMMIT;
ALTER TABLE c71_teams ADD CONSTRAINT c71_apart EXCLUDE USING gist (during WITH &&), ADD CONSTRAINT c71_one_id UNIQUE (id) DEFERRABLE;
UPDATE c71_teams SET id = 4 - id;
ALTER TABLE c71_players ADD code text REFERENCES c71_teams ON UPDATE CASCADE;
INSERT INTO c71_players VALUES (4, NULL, 4, 'a');
UPDATE c71_teams SET code = 'z' WHERE code = 'a';
CREATE INDEX CONCURRENTLY c71_partial ON c71_players (lower(code) DESC) INCLUDE (team) WHERE shirt > 1;
CREATE UNIQUE INDEX c71_shirts ON c71_players (shirt);
REINDEX INDEX CONCURRENTLY c71_partial;
ALTER INDEX c71_partial RENAME TO c71_renamed;
ALTER INDEX c71_renamed SET (fillfactor = 60);
DROP INDEX CONCURRENTLY c71_shirts;
INSERT INTO c71_players VALUES (5, NULL, 4, NULL);
ALTER TABLE c71_players DROP CONSTRAINT c71_players_pkey;
INSERT INTO c71_players VALUES (5, NULL, 4, NULL);
UPDATE c71_players SET team = 1 WHERE id = 5;
VACUUM FULL c71_players;
CLUSTER c71_teams USING c71_teams_key;
DELETE FROM c71_players WHERE id = 4;
