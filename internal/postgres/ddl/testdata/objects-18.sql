-- What PostgreSQL 15 does not have.
CREATE COLLATION simple (provider = builtin, locale = 'C.UTF-8');
CREATE COLLATION tailored (provider = icu, locale = 'und', rules = '&b < a');
CREATE TABLE rooms (id int4range, during daterange, a text COLLATE simple, b text COLLATE tailored, n int,
    twice int GENERATED ALWAYS AS (n * 2) VIRTUAL, PRIMARY KEY (id, during WITHOUT OVERLAPS));
CREATE TABLE stays (room int4range, during daterange, guest text, CHECK (guest <> '') NOT ENFORCED,
    FOREIGN KEY (room, PERIOD during) REFERENCES rooms (id, PERIOD during));
INSERT INTO rooms VALUES ('[1,2)', '[2024-01-01,2025-01-01)', 'a', 'b', 4);
INSERT INTO stays VALUES ('[1,2)', '[2024-02-01,2024-02-03)', NULL), ('[1,2)', '[2024-03-01,2024-03-03)', '');
ALTER TABLE stays ADD CONSTRAINT has_guest NOT NULL guest NOT VALID;
