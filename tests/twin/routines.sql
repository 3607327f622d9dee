-- SQL functions: arguments by name and number, defaults, sets and rows.
CREATE TABLE t (id int PRIMARY KEY, v int, note text);
INSERT INTO t VALUES (1, 10, 'a'), (2, 20, NULL), (3, 30, 'c');
CREATE FUNCTION add(a int, b int DEFAULT 5) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT a + $2';
CREATE FUNCTION value_of(wanted int) RETURNS int LANGUAGE sql STABLE STRICT AS $$ SELECT v FROM t WHERE id = wanted $$;
CREATE FUNCTION above(lowest int) RETURNS SETOF t LANGUAGE sql AS $$ SELECT * FROM t WHERE v > $1 ORDER BY id $$;
CREATE FUNCTION pairs() RETURNS TABLE (k int, twice bigint) LANGUAGE sql AS $$ SELECT id, v * 2::bigint FROM t ORDER BY id $$;
CREATE FUNCTION bump(int) RETURNS int LANGUAGE sql AS $$ UPDATE t SET v = v + 1 WHERE id = $1; SELECT v FROM t WHERE id = $1 $$;
CREATE FUNCTION nothing() RETURNS void LANGUAGE sql AS $$ DELETE FROM t WHERE id = 99 $$;
CREATE FUNCTION standard(n int) RETURNS int LANGUAGE sql RETURN n * 3;
a: SELECT add(1), add(1, 2), add(b => 3, a => 4), add('7'), add(NULL);
a: SELECT value_of(2), value_of(9), value_of(NULL), standard(2);
a: SELECT * FROM above(15);
a: SELECT p.k, twice FROM pairs() p WHERE twice > 20;
a: SELECT id, bump(id) FROM t WHERE id < 3 ORDER BY id;
a: SELECT nothing();
a: SELECT id FROM t WHERE v > value_of(1) ORDER BY add(-id);
-- next: PL/pgSQL's statements.
CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL);
INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
CREATE FUNCTION loops(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE told text := ''; i int := 0; r record; whole t%ROWTYPE; one t.v%TYPE; k CONSTANT int := 2;
BEGIN
  FOR j IN 1..n LOOP CONTINUE WHEN j = k; told := told || j; END LOOP;
  FOR j IN REVERSE 6..1 BY 2 LOOP told := told || j; END LOOP;
  WHILE i < 2 LOOP i := i + 1; told = told || 'w'; END LOOP;
  <<outer_loop>> LOOP LOOP i := i + 1; EXIT outer_loop WHEN i > 4; END LOOP; END LOOP;
  FOR r IN SELECT id, v FROM t ORDER BY id DESC LOOP told := told || ':' || r.v; END LOOP;
  FOREACH i IN ARRAY ARRAY[7, 8] LOOP told := told || i; END LOOP;
  SELECT * INTO whole FROM t WHERE id = 2;
  SELECT v INTO one FROM t WHERE id = 9;
  CASE WHEN one IS NULL AND NOT FOUND THEN told := told || 'none'; ELSE NULL; END CASE;
  CASE whole.v WHEN 10, 20 THEN told := told || 'low'; ELSE told := told || 'high'; END CASE;
  IF n > 5 THEN RETURN 'big'; ELSIF n < 0 THEN RETURN NULL; END IF;
  RETURN told;
END $$;
CREATE FUNCTION strictly(lowest int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE n int;
BEGIN SELECT v INTO STRICT n FROM t WHERE v >= lowest; RETURN n; END $$;
CREATE FUNCTION changed(OUT how_many bigint, OUT was_found boolean) LANGUAGE plpgsql AS $$
BEGIN UPDATE t SET v = v + 1 WHERE id > 1; GET DIAGNOSTICS how_many = ROW_COUNT; PERFORM 1 FROM t WHERE id = 7; was_found := FOUND; END $$;
CREATE FUNCTION listed() RETURNS TABLE (k int, word text) LANGUAGE plpgsql AS $$
BEGIN k := 0; word := 'first'; RETURN NEXT; RETURN QUERY SELECT id, 'v' || v FROM t ORDER BY id; END $$;
CREATE FUNCTION factorial_of(n int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN RETURN CASE WHEN n <= 1 THEN 1 ELSE n * factorial_of(n - 1) END; END $$;
CREATE FUNCTION endless() RETURNS int LANGUAGE plpgsql AS $$ BEGIN END $$;
a: SELECT loops(3), loops(9), loops(-1);
a: SELECT strictly(30); SELECT strictly(10); SELECT strictly(99);
a: SELECT * FROM changed();
a: SELECT * FROM listed();
a: SELECT factorial_of(10);
a: SELECT endless();
a: DO $$ DECLARE n int; BEGIN INSERT INTO t VALUES (4, 40) RETURNING v INTO n; UPDATE t SET v = n WHERE id = 1; END $$;
-- next: a caught error undoes its block and no more.
CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v < 100));
INSERT INTO t VALUES (1, 10);
CREATE FUNCTION put(k int, n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE told text := 'start';
BEGIN
  UPDATE t SET v = v + 1 WHERE id = 1;
  BEGIN
    told := 'tried';
    INSERT INTO t VALUES (k + 50, 0);
    INSERT INTO t VALUES (k, n);
    IF n = 13 THEN RAISE EXCEPTION 'unlucky %', n USING ERRCODE = 'P0099'; END IF;
    IF n = 14 THEN RAISE 'plain'; END IF;
    ASSERT n <> 15;
  EXCEPTION
    WHEN unique_violation THEN RETURN told || ' ' || SQLSTATE;
    WHEN integrity_constraint_violation THEN RAISE;
    WHEN SQLSTATE 'P0099' THEN RETURN SQLERRM;
  END;
  RETURN 'done';
END $$;
CREATE PROCEDURE twice(k int) LANGUAGE plpgsql AS $$ BEGIN PERFORM put(k, 1); PERFORM put(k, 2); END $$;
a: SELECT put(1, 1); SELECT put(2, 2); SELECT put(3, 500); SELECT put(4, 13); SELECT put(5, 14); SELECT put(6, 15);
a: CALL twice(7);
a: BEGIN; SELECT put(8, 8); SAVEPOINT s; SELECT put(9, 9); ROLLBACK TO s; COMMIT;
-- next: triggers of each kind, in the order of their names.
CREATE TABLE t (id int PRIMARY KEY, v int, touched int DEFAULT 0);
CREATE TABLE log (n serial, what text);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.v < 0 THEN RETURN NULL; END IF;
  IF TG_OP = 'UPDATE' THEN NEW.touched := OLD.touched + 1; END IF;
  RETURN NEW;
END $$;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO log (what) VALUES (concat_ws(' ', TG_NAME, TG_WHEN, TG_LEVEL, TG_OP, TG_TABLE_NAME, TG_ARGV[0], OLD.v, NEW.v, (SELECT count(*) FROM t)));
  RETURN coalesce(NEW, OLD);
END $$;
CREATE TRIGGER a_touch BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch();
CREATE TRIGGER b_before BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE PROCEDURE note('x');
CREATE TRIGGER c_after AFTER UPDATE OF v ON t FOR EACH ROW WHEN (OLD.v IS DISTINCT FROM NEW.v) EXECUTE FUNCTION note();
CREATE TRIGGER d_after AFTER INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER e_statement AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note();
CREATE TRIGGER f_statement BEFORE UPDATE ON t FOR EACH STATEMENT EXECUTE FUNCTION note();
a: INSERT INTO t VALUES (1, 10), (2, -1), (3, 30) RETURNING *;
a: UPDATE t SET v = v - 20 RETURNING *;
a: UPDATE t SET touched = 7; UPDATE t SET v = v; UPDATE t SET v = 1 WHERE id = 9;
a: INSERT INTO t VALUES (1, 5), (4, 4) ON CONFLICT (id) DO UPDATE SET v = excluded.v RETURNING *;
a: MERGE INTO t USING (VALUES (3), (5)) s (id) ON s.id = t.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 50);
a: DELETE FROM t WHERE id = 1;
a: SELECT * FROM log ORDER BY n;
-- next: triggers under a cascade, and one that is put off until the commit.
CREATE TABLE parent (id int PRIMARY KEY, children int NOT NULL DEFAULT 0);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
CREATE TABLE gone (id int);
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP = 'DELETE' THEN INSERT INTO gone VALUES (OLD.id); UPDATE parent SET children = children - 1 WHERE id = OLD.parent;
  ELSE UPDATE parent SET children = children + 1 WHERE id = NEW.parent; END IF;
  RETURN NULL;
END $$;
CREATE FUNCTION has_child() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN IF NOT EXISTS (SELECT FROM child WHERE parent = NEW.id) THEN RAISE check_violation; END IF; RETURN NULL; END $$;
CREATE TRIGGER tally AFTER INSERT OR DELETE ON child FOR EACH ROW EXECUTE FUNCTION tally();
CREATE CONSTRAINT TRIGGER has_child AFTER INSERT ON parent DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION has_child();
a: INSERT INTO parent VALUES (9);
a: BEGIN; INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 1), (3, 2); COMMIT;
a: BEGIN; INSERT INTO parent VALUES (3); SET CONSTRAINTS ALL IMMEDIATE; COMMIT;
a: DELETE FROM parent WHERE id = 1;
-- next: parameters under their routine's name, and what a dump adds to a table.
CREATE TABLE t (id int PRIMARY KEY, v int) WITH (fillfactor = 70);
INSERT INTO t VALUES (1, 10), (2, -20);
ALTER TABLE t ADD CONSTRAINT positive CHECK (v > 0) NOT VALID;
CREATE FUNCTION "pick"("id" integer) RETURNS integer LANGUAGE "sql" BEGIN ATOMIC SELECT t.v FROM t WHERE t.id = pick.id; END;
CREATE FUNCTION next_of(id integer) RETURNS integer LANGUAGE plpgsql AS $$ BEGIN id := id + 1; RETURN (SELECT v FROM t WHERE t.id = next_of.id); END $$;
a: SELECT pick(1), next_of(1); INSERT INTO t VALUES (3, -1); UPDATE t SET v = v - 1 WHERE id = 2;
a: ALTER TABLE t ADD CHECK (v < 5) NOT VALID; INSERT INTO t VALUES (4, 7);
