-- json that keeps spacing, duplicate keys and \u0000; JSON null against SQL NULL; scalar strings; numbers that no float holds.
-- setup
CREATE TABLE c05_docs (id int PRIMARY KEY, raw json, parsed jsonb);
INSERT INTO c05_docs VALUES
  (1, 'null', 'null'),
  (2, NULL, NULL),
  (3, E' {"b" : 1,\n\t"a":2, "b":3} ', '{"b": 1, "a": 2, "b": 3}'),
  (4, '"\u0000"', '"\\u0000"'),
  (5, '"null"', '""'),
  (6, '[1.10, 1e400, -0, 9007199254740993]', '[1.10, 1e400, -0, 9007199254740993]');
-- changes
INSERT INTO c05_docs SELECT id + 100, raw, parsed FROM c05_docs;
UPDATE c05_docs SET raw = NULL, parsed = NULL WHERE id = 1;
UPDATE c05_docs SET raw = 'null', parsed = 'null' WHERE id = 2;
UPDATE c05_docs SET parsed = parsed || '{"c": "line\nbreak"}' WHERE id = 3;
UPDATE c05_docs SET id = 40 WHERE id = 4;
DELETE FROM c05_docs WHERE id = 5;
