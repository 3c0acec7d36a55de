-- Keys whose type has no operators of its own, and a type whose cast from text is not its input function.
-- setup
CREATE TYPE shade AS ENUM ('light', 'dark', 'darker');
CREATE DOMAIN any_shade AS shade;
CREATE DOMAIN paint AS any_shade NOT NULL;
CREATE DOMAIN code AS char(4);
CREATE TABLE tins (paint paint, code code, litres int, maker regclass, PRIMARY KEY (paint, code));
INSERT INTO tins VALUES ('light', 'a', 1, 'pg_class'), ('dark', 'ab', 2, 0), ('dark', 'abc', 3, NULL);

-- changes
UPDATE tins SET litres = litres + 1, maker = 0 WHERE code = 'a';
UPDATE tins SET paint = 'darker' WHERE code = 'ab';
DELETE FROM tins WHERE code = 'abc';
INSERT INTO tins VALUES ('light', 'b', 5, 0);
