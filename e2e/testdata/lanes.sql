CREATE TABLE movers (id int PRIMARY KEY, hits int NOT NULL DEFAULT 0, body text);
CREATE TABLE slim (LIKE movers INCLUDING ALL);
ALTER TABLE movers ALTER body SET STORAGE EXTERNAL;
ALTER TABLE slim ALTER body SET STORAGE EXTERNAL;
CREATE TABLE badges (id int PRIMARY KEY, badge int NOT NULL UNIQUE);
CREATE TABLE prices (price numeric PRIMARY KEY);
CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text);
CREATE TABLE scratch (id bigint PRIMARY KEY);
CREATE TABLE journal (step int);
INSERT INTO movers SELECT g, 0, repeat(md5(g::text), 100) FROM generate_series(1, 200) g;
INSERT INTO slim SELECT * FROM movers;
INSERT INTO badges SELECT g, g FROM generate_series(1, 50) g;
INSERT INTO prices VALUES (1.0);

-- One transaction. Keys move into places that others have just left, and unique values change hands.
CREATE PROCEDURE churn(step int) LANGUAGE plpgsql AS $$
DECLARE
	a int := 1 + floor(random() * 25);
	b int := 26 + floor(random() * 25);
	held int;
	dice float := random();
BEGIN
	UPDATE movers SET hits = hits + 1 WHERE id IN (a, b);
	UPDATE slim SET hits = hits + 1 WHERE id IN (a, b);
	UPDATE movers SET id = 0 WHERE id = a;
	UPDATE movers SET id = a WHERE id = b;
	UPDATE movers SET id = b WHERE id = 0;
	SELECT badge INTO held FROM badges WHERE id = a;
	UPDATE badges SET badge = 0 WHERE id = a;
	UPDATE badges SET badge = held WHERE id = b RETURNING badge INTO held;
	UPDATE badges SET badge = 1000 + step WHERE id = a;
	DELETE FROM prices;
	INSERT INTO prices VALUES (round(1, step % 5));
	INSERT INTO events (note) SELECT step::text FROM generate_series(1, 5);
	INSERT INTO scratch VALUES (step);
	INSERT INTO journal VALUES (step);
	IF dice < 0.002 THEN
		TRUNCATE scratch;
		INSERT INTO scratch VALUES (-step);
	ELSIF dice < 0.004 THEN
		EXECUTE format('ALTER TABLE events ADD COLUMN extra_%s int DEFAULT %1$s', step);
		UPDATE events SET note = 'altered' WHERE id % 100 = 0;
	ELSIF dice < 0.006 THEN
		UPDATE slim SET id = 1000 + step WHERE id = (SELECT max(id) FROM slim);
	END IF;
END $$;
