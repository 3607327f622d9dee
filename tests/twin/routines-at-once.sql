-- Each statement of a volatile function has a snapshot of its own, and a stable one has its caller's.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20);
CREATE FUNCTION fresh() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT sum(v) FROM t); END $$;
CREATE FUNCTION stale() RETURNS bigint LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT sum(v) FROM t); END $$;
a: BEGIN; SELECT pg_advisory_xact_lock(1); UPDATE t SET v = v + 1;
b: SELECT pg_advisory_xact_lock(1), fresh(), stale();
a: COMMIT;
-- next: a function that locks and then sums sees what its blocker committed.
CREATE TABLE campaign (id int PRIMARY KEY, cap int);
CREATE TABLE pledge (id int PRIMARY KEY, amount int);
INSERT INTO campaign VALUES (1, 100);
CREATE FUNCTION give(k int, n int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE most int; total int;
BEGIN
  SELECT cap INTO most FROM campaign WHERE id = 1 FOR UPDATE;
  SELECT coalesce(sum(amount), 0) INTO total FROM pledge;
  IF total + n > most THEN RETURN false; END IF;
  INSERT INTO pledge VALUES (k, n);
  RETURN true;
END $$;
a: BEGIN; SELECT give(1, 60);
b: BEGIN; SELECT give(2, 60);
a, b: COMMIT;
-- next: a trigger that checks a rule misses what is not committed.
CREATE TABLE seat (id int PRIMARY KEY);
CREATE FUNCTION limited() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN IF (SELECT count(*) FROM seat) >= 1 THEN RAISE EXCEPTION 'full'; END IF; RETURN NEW; END $$;
CREATE TRIGGER limited BEFORE INSERT ON seat FOR EACH ROW EXECUTE FUNCTION limited();
a: BEGIN; INSERT INTO seat VALUES (1);
b: BEGIN; INSERT INTO seat VALUES (2);
a, b: COMMIT;
-- next: a BEFORE trigger gets the newer row, and counters kept by triggers deadlock.
CREATE TABLE t (id int PRIMARY KEY, v int, was int);
CREATE TABLE total (n int);
INSERT INTO t VALUES (1, 10), (2, 20);
INSERT INTO total VALUES (0);
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.was := OLD.v; UPDATE total SET n = n + 1; RETURN NEW; END $$;
CREATE TRIGGER keep BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION keep();
a: BEGIN; UPDATE t SET v = v + 1 WHERE id = 1;
b: UPDATE t SET v = v * 2 WHERE id = 1 RETURNING *;
a: COMMIT; BEGIN; UPDATE t SET v = 0 WHERE id = 1;
b: BEGIN; UPDATE t SET v = 0 WHERE id = 2;
a: UPDATE t SET v = 1 WHERE id = 2;
a, b: COMMIT;
-- next: the loop that catches a duplicate and tries again.
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE FUNCTION upsert(k int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
  FOR attempt IN 1..3 LOOP
    UPDATE t SET v = v + 1 WHERE id = k;
    IF FOUND THEN RETURN attempt; END IF;
    BEGIN INSERT INTO t VALUES (k, 1); RETURN 0; EXCEPTION WHEN unique_violation THEN END;
  END LOOP;
  RETURN -1;
END $$;
a: BEGIN; SELECT upsert(1);
b: BEGIN; SELECT upsert(1);
a, b: COMMIT;
-- next: MERGE chooses its action again after a wait.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
a: BEGIN; UPDATE t SET v = 99 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET id = 7 WHERE id = 3;
b: MERGE INTO t USING (VALUES (1), (2), (3)) s (id) ON t.id = s.id
   WHEN MATCHED AND v > 50 THEN UPDATE SET v = 0 WHEN MATCHED THEN UPDATE SET v = v + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, -1);
a: COMMIT;
-- next: an exclusion constraint waits for an overlap, and a deferred unique one waits at the commit.
CREATE EXTENSION btree_gist;
CREATE TABLE booking (room int, during int4range, EXCLUDE USING gist (room WITH =, during WITH &&));
CREATE TABLE list (id int PRIMARY KEY, place int UNIQUE DEFERRABLE INITIALLY DEFERRED);
a: BEGIN; INSERT INTO booking VALUES (1, '[1,5)');
b: INSERT INTO booking VALUES (1, '[5,9)'), (2, '[1,5)'); INSERT INTO booking VALUES (1, '[4,5)');
a: COMMIT; BEGIN; INSERT INTO list VALUES (1, 1);
b: BEGIN; INSERT INTO list VALUES (2, 1); COMMIT;
a: COMMIT;
-- next: a migration waits for readers, and others queue behind it.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10);
a: BEGIN; SELECT v FROM t;
b: BEGIN; ALTER TABLE t ADD COLUMN note text DEFAULT 'x';
c: SELECT * FROM t;
a: COMMIT;
b: COMMIT;
-- next: an index is built beside readers, and not beside writers.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20);
a: BEGIN; UPDATE t SET v = 20 WHERE id = 1;
b: BEGIN; CREATE UNIQUE INDEX t_v ON t (v);
c: SELECT v FROM t ORDER BY id;
a: COMMIT;
b: COMMIT; BEGIN; CREATE INDEX t_v ON t (v);
c: SELECT count(*) FROM t; INSERT INTO t VALUES (3, 30);
b: ROLLBACK;
-- next: a trigger does not see the row for which it fired, though its INSERT then waits.
CREATE TABLE team (id int PRIMARY KEY);
CREATE TABLE player (team int REFERENCES team, rank bigint);
INSERT INTO team VALUES (1);
CREATE FUNCTION ranked() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN IF (SELECT count(*) FROM player) > 1 THEN RAISE 'full'; END IF; NEW.rank := (SELECT count(*) FROM player); RETURN NEW; END $$;
CREATE TRIGGER ranked BEFORE INSERT ON player FOR EACH ROW EXECUTE FUNCTION ranked();
a: BEGIN; SELECT id FROM team FOR UPDATE;
b: INSERT INTO player VALUES (1), (1) RETURNING rank;
a: COMMIT;
