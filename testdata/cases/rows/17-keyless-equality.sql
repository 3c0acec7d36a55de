-- Keyless tables whose types have no equality, or one so loose that it matches the wrong row; and a table with no columns.
-- setup
CREATE TABLE c17_incomparable (doc json, page xml, at point);
ALTER TABLE c17_incomparable REPLICA IDENTITY FULL;
INSERT INTO c17_incomparable VALUES ('{"a":1}', '<a/>', '(1,1)'), ('{"a": 1}', '<a/>', '(1,1)'), ('{"a":1}', '<a></a>', '(1,1)');
CREATE TABLE c17_loose (amount numeric, span interval, area box, zero float8);
ALTER TABLE c17_loose REPLICA IDENTITY FULL;
INSERT INTO c17_loose VALUES
  (1.0, '1 month', '(2,2),(0,0)', '0'),
  (1.00, '1 month', '(2,2),(0,0)', '0'),
  (1.0, '30 days', '(2,2),(0,0)', '0'),
  (1.0, '1 month', '(4,1),(0,0)', '0'),
  (1.0, '1 month', '(2,2),(0,0)', '-0');
CREATE TABLE c17_bare ();
ALTER TABLE c17_bare REPLICA IDENTITY FULL;
INSERT INTO c17_bare SELECT FROM generate_series(1, 3);
-- changes
DELETE FROM c17_incomparable WHERE doc::text = '{"a": 1}';
UPDATE c17_incomparable SET at = '(2,2)' WHERE page::text = '<a></a>';
DELETE FROM c17_loose WHERE amount::text = '1.00';
UPDATE c17_loose SET amount = 2 WHERE span::text = '30 days';
UPDATE c17_loose SET amount = 3 WHERE area ~= '(4,1),(0,0)';
DELETE FROM c17_loose WHERE zero::text = '-0';
INSERT INTO c17_bare SELECT FROM generate_series(1, 2);
DELETE FROM c17_bare WHERE ctid = (SELECT min(ctid) FROM c17_bare);
