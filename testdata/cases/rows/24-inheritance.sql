-- Parents and children that hold the same keys, so that a copy, update, delete or truncate without ONLY reaches too far.
-- setup
CREATE TABLE c24_places (id int PRIMARY KEY, name text NOT NULL CHECK (name <> ''));
CREATE TABLE c24_audited (seen int DEFAULT 0);
CREATE TABLE c24_cities (people int, PRIMARY KEY (id)) INHERITS (c24_places);
CREATE TABLE c24_capitals (country text, PRIMARY KEY (id)) INHERITS (c24_cities, c24_audited);
ALTER TABLE c24_audited REPLICA IDENTITY FULL;
INSERT INTO c24_places VALUES (1, 'moor'), (2, 'fen'), (3, 'heath');
INSERT INTO c24_cities VALUES (1, 'Leeds', 800), (2, 'York', 200), (3, 'Hull', 260);
INSERT INTO c24_capitals VALUES (1, 'Oslo', 700, 0, 'no'), (2, 'Bern', 140, 0, 'ch');
INSERT INTO c24_audited VALUES (0), (0);
-- changes
UPDATE ONLY c24_places SET name = 'bog' WHERE id = 1;
DELETE FROM ONLY c24_places WHERE id = 2;
UPDATE c24_places SET name = upper(name) WHERE id = 3;
DELETE FROM ONLY c24_audited;
TRUNCATE ONLY c24_cities;
INSERT INTO c24_cities VALUES (2, 'Bath', 90);
