-- A target's own record of what apply does to it, in a schema that no route knows.
CREATE SCHEMA audit;
CREATE TABLE audit.arrivals (book text, teller int, deal int, written_by xid8 DEFAULT pg_current_xact_id());

CREATE FUNCTION audit.arrive() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO audit.arrivals VALUES (TG_TABLE_NAME, NEW.teller, NEW.deal);
  RETURN NULL;
END $$;

CREATE FUNCTION audit.regress() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO audit.arrivals VALUES ('a clock that did not advance', NEW.id, NEW.tick);
  RETURN NULL;
END $$;

CREATE TRIGGER audit AFTER INSERT ON transfers FOR EACH ROW EXECUTE FUNCTION audit.arrive();
CREATE TRIGGER audit AFTER INSERT ON journal FOR EACH ROW EXECUTE FUNCTION audit.arrive();
CREATE TRIGGER audit AFTER UPDATE ON clocks FOR EACH ROW WHEN (NEW.tick <= OLD.tick) EXECUTE FUNCTION audit.regress();
ALTER TABLE transfers ENABLE ALWAYS TRIGGER audit;
ALTER TABLE journal ENABLE ALWAYS TRIGGER audit;
ALTER TABLE clocks ENABLE ALWAYS TRIGGER audit;
