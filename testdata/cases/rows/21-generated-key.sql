-- A primary key that is a generated column, so that only a full old row says which row changed.
-- setup
CREATE TABLE c21_tags (label text NOT NULL, slug text GENERATED ALWAYS AS (lower(label)) STORED PRIMARY KEY, uses int);
ALTER TABLE c21_tags REPLICA IDENTITY FULL;
INSERT INTO c21_tags (label, uses) VALUES ('Red', 1), ('Green', 2), ('Blue', 3);
-- changes
UPDATE c21_tags SET label = 'RED' WHERE slug = 'red';
UPDATE c21_tags SET label = 'Teal' WHERE slug = 'green';
DELETE FROM c21_tags WHERE slug = 'blue';
INSERT INTO c21_tags (label, uses) VALUES ('BLUE', 4), ('green', 5);
