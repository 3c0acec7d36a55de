-- The bank branch of the fault test. Every transaction keeps what faults_branch_test.go checks.
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
CREATE TABLE tellers (id int PRIMARY KEY, cash bigint NOT NULL, done int NOT NULL);
-- Each has a row for each of a teller's deals, which are numbered from 1. Without a key, a repeat shows as a second row.
CREATE TABLE transfers (teller int, deal int, PRIMARY KEY (teller, deal));
CREATE TABLE journal (teller int, deal int);
CREATE INDEX ON journal (teller, deal);
-- Likewise for the latest deals. The test has this table loaded again and again.
CREATE TABLE receipts (teller int, deal int, edition int DEFAULT 0);
CREATE TABLE desks (id int PRIMARY KEY, clerk int NOT NULL UNIQUE);
CREATE TABLE contracts (id int PRIMARY KEY, signed int NOT NULL, body text NOT NULL);
CREATE TABLE queue (ticket serial PRIMARY KEY);
-- Its columns change. That reloads it if it happens after a failover and before capture is back.
CREATE TABLE forms (id serial PRIMARY KEY);
-- Enough rows that every lane has some.
CREATE TABLE clocks (id int PRIMARY KEY, tick bigint NOT NULL);

INSERT INTO accounts SELECT g, 0 FROM generate_series(1, 1000) g;
INSERT INTO tellers VALUES (1, 0, 0), (2, 0, 0);
INSERT INTO desks SELECT g, g FROM generate_series(1, 10) g;
INSERT INTO contracts VALUES (1, 0, '');
INSERT INTO clocks SELECT g, 0 FROM generate_series(1, 24) g;

CREATE SCHEMA workload;

CREATE PROCEDURE workload.deal(who int, dice int) LANGUAGE plpgsql AS $$
DECLARE
  account int := 1 + dice % 1000;
  amount int := dice % 199 - 99;
  number int;
BEGIN
  -- Now and then the account's key changes too.
  UPDATE accounts SET balance = balance + amount, id = CASE WHEN dice % 7 = 0 THEN -id ELSE id END WHERE id IN (account, -account);
  UPDATE tellers SET cash = cash - amount, done = done + 1 WHERE id = who RETURNING done INTO number;
  INSERT INTO transfers VALUES (who, number);
  INSERT INTO journal VALUES (who, number);
  INSERT INTO receipts VALUES (who, number);
END $$;

CREATE PROCEDURE workload.chore(dice int) LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
DECLARE
  desk int := 1 + dice % 9;
  one int := (SELECT clerk FROM desks WHERE id = desk);
  other int := (SELECT clerk FROM desks WHERE id = desk + 1);
BEGIN
  UPDATE clocks SET tick = tick + 1;
  INSERT INTO queue DEFAULT VALUES;
  CASE dice % 400
  WHEN 0 THEN -- a row too large for one Kafka record
    UPDATE contracts SET body = (SELECT string_agg(md5((g::bigint + dice)::text), '') FROM generate_series(1, 32000) g);
  WHEN 1 THEN -- an update that leaves the large value out
    UPDATE contracts SET signed = signed + 1;
  WHEN 2, 3 THEN -- a transaction that spans batches
    LOCK accounts IN EXCLUSIVE MODE;
    FOR round IN 1..10 LOOP
      UPDATE accounts SET balance = balance + 1;
    END LOOP;
    UPDATE tellers SET cash = cash - 10 * 1000 WHERE id = 1;
  WHEN 4, 5 THEN
    TRUNCATE queue;
  WHEN 6 THEN
    ALTER TABLE forms DROP IF EXISTS stamp, ADD stamp int DEFAULT 7;
    INSERT INTO forms (stamp) VALUES (dice);
  ELSE -- unique values that change hands
    UPDATE desks SET clerk = 0 WHERE id = desk;
    UPDATE desks SET clerk = one WHERE id = desk + 1;
    UPDATE desks SET clerk = other WHERE id = desk;
  END CASE;
END $$;

-- A rewrite, which has every target load the table again. It gives way to a load that is being held up.
CREATE FUNCTION workload.reissue() RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
BEGIN
  LOCK receipts;
  DELETE FROM receipts USING tellers WHERE teller = id AND deal < done - 200;
  ALTER TABLE receipts ALTER edition TYPE int USING edition + 1;
  RETURN true;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;
