-- Drops that take other objects, columns and defaults with them.
-- setup
CREATE SCHEMA c76;
CREATE TYPE c76.colour AS ENUM ('red');
CREATE TABLE c76.doomed (id serial PRIMARY KEY);
CREATE DOMAIN c76_grade AS int;
CREATE SEQUENCE c76_numbers;
CREATE FUNCTION c76_half(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 / 2;
CREATE TABLE c76_parents (id int PRIMARY KEY);
CREATE TABLE c76_heirs () INHERITS (c76_parents);
CREATE TABLE c76_survivor (id int PRIMARY KEY, colour c76.colour, doomed int REFERENCES c76.doomed, grade c76_grade,
    number int DEFAULT nextval('c76_numbers'), n int DEFAULT c76_half(8) CHECK (c76_half(n) > 0), parent int REFERENCES c76_parents, shown int UNIQUE);
CREATE INDEX ON c76_survivor (c76_half(n));
CREATE VIEW c76_shown AS SELECT shown FROM c76_survivor;
CREATE VIEW c76_shown_again AS TABLE c76_shown;
CREATE VIEW c76_of_parents AS TABLE c76_parents;
INSERT INTO c76.doomed VALUES (1);
INSERT INTO c76_parents VALUES (1);
INSERT INTO c76_survivor (id, colour, doomed, grade, parent) VALUES (1, 'red', 1, 5, 1);
-- changes
INSERT INTO c76.doomed VALUES (2);
DROP SCHEMA c76 CASCADE;
INSERT INTO c76_survivor (id, doomed) VALUES (2, 99);
DROP DOMAIN c76_grade CASCADE;
DROP SEQUENCE c76_numbers CASCADE;
INSERT INTO c76_survivor (id) VALUES (3);
DROP FUNCTION c76_half CASCADE;
INSERT INTO c76_survivor (id, n) VALUES (4, 0);
BEGIN;
INSERT INTO c76_heirs VALUES (2);
DROP TABLE c76_parents CASCADE;
ALTER TABLE c76_survivor DROP shown CASCADE;
UPDATE c76_survivor SET parent = 7;
COMMIT;
