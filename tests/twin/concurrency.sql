-- A reader that waited for a table lock sees the holder's commit only with a snapshot of its own.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10);
a: BEGIN; LOCK TABLE t; UPDATE t SET v = 11;
b: BEGIN; SELECT v FROM t;
c: BEGIN; LOCK t IN SHARE MODE NOWAIT; ROLLBACK;
a: COMMIT;
b: COMMIT;
-- next: table locks queue, and upgrading two shared ones is a deadlock.
CREATE TABLE t (id int PRIMARY KEY);
a, b: BEGIN; LOCK TABLE t IN SHARE MODE;
a: INSERT INTO t VALUES (1);
b: INSERT INTO t VALUES (2);
a, b: COMMIT;
-- next: advisory locks of both lifetimes.
a: SELECT pg_advisory_lock(1); SELECT pg_advisory_lock(1); BEGIN; SELECT pg_advisory_xact_lock_shared(2, 3);
b: SELECT pg_try_advisory_lock(1); SELECT pg_try_advisory_xact_lock_shared(2, 3); SELECT pg_advisory_xact_lock(2, 3);
a: COMMIT; SELECT pg_advisory_unlock(1);
b: SELECT pg_advisory_lock(1);
a: SELECT pg_advisory_unlock(1);
b: SELECT pg_advisory_unlock_all();
-- next: the re-check keeps the joined row, and a subquery's old answer.
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20);
INSERT INTO u VALUES (1, 100), (2, 200);
a: BEGIN; UPDATE t SET v = v + 1; UPDATE u SET v = v + 1;
b: UPDATE t SET v = t.v + u.v + (SELECT sum(v) FROM t) FROM u WHERE u.id = t.id AND t.v <> 21 RETURNING t.*;
a: COMMIT;
-- next: a sorted locking read can come out unsorted.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20);
a: BEGIN; UPDATE t SET v = 30 WHERE id = 1;
b: SELECT * FROM t ORDER BY v FOR UPDATE;
a: COMMIT;
-- next: a job queue without SKIP LOCKED.
CREATE TABLE jobs (id serial PRIMARY KEY, state text);
INSERT INTO jobs (state) VALUES ('new'), ('new');
a, b: BEGIN; UPDATE jobs SET state = :session WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE) RETURNING id;
a, b: COMMIT;
-- next: a deferred check waits at COMMIT.
CREATE TABLE p (id int PRIMARY KEY);
CREATE TABLE c (p int REFERENCES p DEFERRABLE INITIALLY DEFERRED);
INSERT INTO p VALUES (1);
a: BEGIN; DELETE FROM p;
b: BEGIN; INSERT INTO c VALUES (1); COMMIT;
a: COMMIT;
-- next: a parent's delete meets a child that is newer than its snapshot.
CREATE TABLE p (id int PRIMARY KEY);
CREATE TABLE c (p int REFERENCES p ON DELETE CASCADE);
INSERT INTO p VALUES (1);
a: BEGIN; SELECT * FROM p;
b: INSERT INTO c VALUES (1);
a: DELETE FROM p; COMMIT;
-- next: a deferrable reader waits for a safe snapshot.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10);
a: BEGIN; UPDATE t SET v = 11;
b: BEGIN READ ONLY DEFERRABLE; SELECT v FROM t;
a: COMMIT;
b: COMMIT;
-- next: disjoint updates conflict once the planner knows how small the table is.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
ANALYZE t;
a, b: BEGIN;
a: UPDATE t SET v = 0 WHERE id = 1;
b: UPDATE t SET v = 0 WHERE id = 2;
a, b: COMMIT;
-- next: a deleted key that is inserted again.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10);
a: BEGIN; SELECT * FROM t;
b: DELETE FROM t;
a: INSERT INTO t VALUES (1, 11); SELECT * FROM t ORDER BY v; COMMIT;
-- next: a lock timeout ends a wait that nothing else would.
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
a: BEGIN; DELETE FROM t;
b: BEGIN; SET LOCAL lock_timeout = '1s'; DELETE FROM t; ROLLBACK;
-- next: sequence values drawn around a wait, and by a transaction that aborts.
CREATE TABLE t (id serial PRIMARY KEY, name text UNIQUE);
a: BEGIN; INSERT INTO t (name) VALUES ('x') RETURNING id;
b: BEGIN; INSERT INTO t (name) VALUES ('x') RETURNING id;
c: INSERT INTO t (name) VALUES ('y') RETURNING id;
a: ROLLBACK;
b: COMMIT;
-- next: a backward index scan meets a row's versions oldest first, which decides whom SSI has seen.
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (v int);
INSERT INTO u VALUES (1);
b: BEGIN; DELETE FROM u;
a: INSERT INTO t VALUES (1, 10);
c: BEGIN; UPDATE t SET v = 11 WHERE id = 1; SELECT * FROM u;
b: SAVEPOINT p; SELECT max(id) FROM t;
c: COMMIT;
b: ROLLBACK TO p; COMMIT;
