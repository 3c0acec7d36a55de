-- Views, inheritance and row types that rest on several tables which await their loads together.
-- setup
CREATE TABLE c79_rewritten (id int PRIMARY KEY, v int);
CREATE TABLE c79_rewritten_heir () INHERITS (c79_rewritten);
CREATE TABLE c79_rewritten_lines (id int REFERENCES c79_rewritten, v int);
CREATE TABLE c79_old (v int);
INSERT INTO c79_rewritten VALUES (1, 1);
INSERT INTO c79_rewritten_heir VALUES (2, 2);
INSERT INTO c79_rewritten_lines VALUES (1, 3);
CREATE VIEW c79_joined AS SELECT a.v + b.v AS v FROM c79_rewritten a JOIN c79_rewritten_lines b USING (id);
CREATE VIEW c79_front AS SELECT v FROM c79_old;
CREATE VIEW c79_above AS TABLE c79_front;
-- changes
BEGIN;
DROP VIEW c79_joined;
ALTER TABLE c79_rewritten ALTER v TYPE text;
ALTER TABLE c79_rewritten_lines ALTER v TYPE text;
ALTER TABLE c79_rewritten_heir NO INHERIT c79_rewritten;
CREATE VIEW c79_joined AS SELECT a.v || b.v AS v FROM c79_rewritten a JOIN c79_rewritten_lines b USING (id);
CREATE TABLE c79_rewritten_copy AS SELECT 1 AS v;
CREATE OR REPLACE VIEW c79_front AS SELECT v FROM c79_rewritten_copy;
DROP TABLE c79_old;
CREATE TABLE c79_rewritten_audit AS SELECT copy FROM c79_rewritten_copy copy;
CREATE TABLE c79_rewritten_log (line c79_rewritten_lines);
INSERT INTO c79_rewritten_log VALUES ((1, 'no number'));
COMMIT;
