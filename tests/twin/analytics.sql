-- Window functions and their frames.
CREATE TABLE t (id int PRIMARY KEY, band int, v int);
INSERT INTO t VALUES (1, 1, 10), (2, 1, 10), (3, 1, 30), (4, 2, NULL), (5, 2, 50);
a: SELECT id, row_number() OVER (ORDER BY id DESC), rank() OVER w, dense_rank() OVER w, sum(v) OVER w, count(*) OVER () FROM t WINDOW w AS (PARTITION BY band ORDER BY v) ORDER BY id;
a: SELECT lag(v) OVER w, lead(v, 2, -1) OVER w, first_value(v) OVER w, last_value(v) OVER w, nth_value(v, 3) OVER w, ntile(2) OVER w FROM t WINDOW w AS (ORDER BY id) ORDER BY id;
a: SELECT sum(v) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING), max(v) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING), avg(v) OVER (ORDER BY band RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t ORDER BY id;
a: SELECT band, sum(v), rank() OVER (ORDER BY sum(v)), sum(count(*)) OVER (ORDER BY band) FROM t GROUP BY band ORDER BY band;
a: SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY band ORDER BY id DESC) AS n FROM t) s WHERE n = 1 ORDER BY id;
a: SELECT count(*) FILTER (WHERE v > 10) OVER (ORDER BY id), percent_rank() OVER (ORDER BY v), cume_dist() OVER (ORDER BY v) FROM t ORDER BY id;
-- next: full joins.
CREATE TABLE t (id int, v int);
CREATE TABLE u (id int, w int);
INSERT INTO t VALUES (1, 10), (2, 20), (NULL, 0);
INSERT INTO u VALUES (2, 200), (3, 300), (NULL, 0);
a: SELECT t.id, u.id, v, w FROM t FULL JOIN u ON t.id = u.id ORDER BY 1, 2, 3, 4;
a: SELECT * FROM t FULL OUTER JOIN u USING (id) WHERE v IS DISTINCT FROM 10 ORDER BY 1, 2, 3;
a: SELECT count(*) FROM t FULL JOIN u ON t.id = u.id AND w > 250;
a: SELECT * FROM unnest(('{1,2}'::int2[])::bigint[], ARRAY['x']);
-- next: MERGE.
CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 7);
CREATE TABLE s (id int, v int);
INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO s VALUES (1, 1), (2, -20), (3, 0), (4, 4), (5, 0);
a: MERGE INTO t AS x USING s ON x.id = s.id WHEN MATCHED AND s.v = 0 THEN DO NOTHING WHEN MATCHED AND x.v + s.v = 0 THEN DELETE
   WHEN MATCHED THEN UPDATE SET v = x.v + s.v WHEN NOT MATCHED AND s.v > 0 THEN INSERT (id, v) VALUES (s.id, s.v) WHEN NOT MATCHED THEN INSERT (id) VALUES (id);
a: MERGE INTO t USING (VALUES (1), (1)) d (id) ON t.id = d.id WHEN MATCHED THEN UPDATE SET v = 0;
a: MERGE INTO t USING (VALUES (9), (9)) d (id) ON t.id = d.id WHEN NOT MATCHED THEN INSERT VALUES (d.id, DEFAULT);
-- next: ranges.
CREATE TABLE t (id int PRIMARY KEY, during tstzrange, EXCLUDE USING gist (during WITH &&) WHERE (id > 0));
INSERT INTO t VALUES (1, tstzrange('2030-01-01 10:00+00', '2030-01-01 11:00+00'));
a: SELECT int4range(1, 5), int4range(1, 5, '[]'), '(1,2)'::int4range, numrange(1.5, NULL), daterange('2030-01-01', '2030-01-03', '(]'), int8range(NULL, NULL);
a: SELECT r && int4range(4, 9), r @> 5, 3 <@ r, r @> int4range(2, 3), r -|- int4range(5, 6), r << int4range(7, 8), r * int4range(3, 9), r + int4range(5, 7), lower(r), upper(r), isempty(r), upper_inc(r), lower_inf(r) FROM (SELECT int4range(1, 5) AS r) s;
a: SELECT int4range(5, 1); SELECT int4range(1, 2) + int4range(5, 6); SELECT '[1,2'::int4range;
a: INSERT INTO t VALUES (2, '[2030-01-01 11:00+00,2030-01-01 12:00+00)'); INSERT INTO t VALUES (3, '[2030-01-01 10:30+00,)');
a: INSERT INTO t VALUES (-3, '[2030-01-01 10:30+00,)'); INSERT INTO t VALUES (4, '(,)') ON CONFLICT DO NOTHING; INSERT INTO t VALUES (5, 'empty'), (6, NULL);
a: UPDATE t SET during = tstzrange(lower(during), upper(during) + interval '1 minute') WHERE id = 1;
a: SELECT id, during FROM t WHERE during @> '2030-01-01 11:00+00'::timestamptz ORDER BY during;
-- next: deferrable keys.
CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, place int, CONSTRAINT one_place UNIQUE (place) DEFERRABLE INITIALLY DEFERRED);
INSERT INTO t VALUES (1, 1), (2, 2);
a: UPDATE t SET id = id + 1; UPDATE t SET id = 2;
a: BEGIN; UPDATE t SET place = 2 WHERE id = 2; UPDATE t SET place = 1 WHERE id = 3; COMMIT;
a: BEGIN; UPDATE t SET place = 5; COMMIT;
a: BEGIN; UPDATE t SET place = 5; UPDATE t SET place = place; COMMIT;
a: BEGIN; SET CONSTRAINTS one_place IMMEDIATE; UPDATE t SET place = 5; COMMIT;
-- next: schemas, domains, bytes and settings.
CREATE SCHEMA billing;
CREATE DOMAIN positive AS integer NOT NULL DEFAULT 1 CHECK (VALUE > 0);
CREATE DOMAIN billing.code AS varchar(3) CONSTRAINT shouted CHECK (VALUE = upper(VALUE));
CREATE TABLE billing.t (id serial PRIMARY KEY, n positive, currency billing.code, blob bytea);
CREATE TABLE t (id int PRIMARY KEY, bill int REFERENCES billing.t);
a: INSERT INTO billing.t (currency, blob) VALUES ('EUR', '\x00ff'), (NULL, 'abc') RETURNING *;
a: INSERT INTO billing.t (n) VALUES (0); INSERT INTO billing.t (n) VALUES (NULL); INSERT INTO billing.t (currency) VALUES ('eur');
a: INSERT INTO t VALUES (1, 1); INSERT INTO public.t VALUES (2, 77);
a: SELECT t.id, b.n + 1, length(blob), blob || '\x01'::bytea, encode(blob, 'hex'), decode('00ff', 'hex') = blob, md5(blob) FROM t JOIN billing.t b ON b.id = t.bill;
a: SELECT current_setting('app.user', true); SELECT set_config('app.user', 'ann', false); BEGIN; SELECT set_config('app.user', 'bob', true); SELECT current_setting('app.user'); COMMIT; SELECT current_setting('app.user');
-- next: changing a table in a step.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, NULL);
a: BEGIN; ALTER TABLE t ADD COLUMN w int NOT NULL DEFAULT 3; SELECT * FROM t ORDER BY id; ROLLBACK; SELECT * FROM t ORDER BY id;
a: ALTER TABLE t ALTER COLUMN v SET NOT NULL; ALTER TABLE t ADD CONSTRAINT small CHECK (v < 5); ALTER TABLE t ADD CONSTRAINT small CHECK (v < 50);
a: INSERT INTO t VALUES (3, 70); ALTER TABLE t ADD UNIQUE (v); INSERT INTO t VALUES (3, 10);
