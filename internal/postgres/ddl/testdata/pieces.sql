-- What no table needs, on top of objects.sql.
CREATE SCHEMA far;
CREATE TABLE far.notes (id int PRIMARY KEY, due date DEFAULT '2024-02-01', paid money DEFAULT 5, wait interval DEFAULT '1 day 2 hours',
    at timestamptz DEFAULT '2024-01-01 00:00Z', raw bytea DEFAULT '\x00ff', ratio float8 DEFAULT '0.1234567890123456', box int REFERENCES boxes);
CREATE TABLE far.later_notes (extra lib.code) INHERITS (far.notes);
CREATE TABLE "Quoted ""Log""" (line text);
CREATE TYPE far.level AS ENUM ('low');
CREATE TYPE lib.level AS ENUM ('high');
CREATE FUNCTION far.größe() RETURNS int LANGUAGE sql RETURN (SELECT count(*) FROM far.notes);
CREATE VIEW sizes AS SELECT w, 'x'::varchar(3) COLLATE "C" AS x FROM boxes;
ALTER VIEW sizes ALTER w SET DEFAULT lib.ticket();
CREATE VIEW far.widths AS SELECT w, far.größe() FROM sizes;
CREATE MATERIALIZED VIEW far.kept AS SELECT id, note FROM orders;
CREATE INDEX kept_sound ON far.kept (lib.sound(note));
CREATE AGGREGATE far.gap (float8) (sfunc = lib.distance, stype = float8);
CREATE OPERATOR far.<-> (function = lib.distance, leftarg = float8, rightarg = float8);
CREATE PROCEDURE far.tidy_up() LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN DELETE FROM notes; END';
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- a 5" disk
    INSERT INTO "Quoted ""Log""" SELECT Größe()::text || 'low'::level || unaccent('é') FROM far.widths;
    RETURN NEW;
END $$;
CREATE TRIGGER audit AFTER INSERT ON orders FOR EACH ROW WHEN (lib.tidy(NEW.note)) EXECUTE FUNCTION audit();
ALTER TABLE orders_old_all DISABLE TRIGGER audit;
CREATE TRIGGER instead INSTEAD OF UPDATE ON sizes FOR EACH ROW EXECUTE FUNCTION audit();
CREATE CONSTRAINT TRIGGER checked AFTER UPDATE ON boxes FOR EACH ROW EXECUTE FUNCTION audit();
COMMENT ON TABLE boxes IS 'a table';
COMMENT ON COLUMN boxes.w IS 'a column';
COMMENT ON INDEX boxes_pkey IS 'an index';
COMMENT ON CONSTRAINT notes_box_fkey ON far.notes IS 'a foreign key';
COMMENT ON CONSTRAINT code_check ON DOMAIN lib.code IS 'a check';
COMMENT ON SEQUENCE orders_id_seq IS 'an identity';
COMMENT ON COLUMN lib.pair.mood IS 'a field';
COMMENT ON TRIGGER audit ON orders IS 'a trigger';
COMMENT ON SCHEMA far IS 'a schema';
