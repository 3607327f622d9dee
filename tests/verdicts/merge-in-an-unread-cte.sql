-- A CTE that writes runs whether or not anything reads it.
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0);
invariant: SELECT max(n) = 0 FROM t;
a: WITH m AS (MERGE INTO t USING (SELECT 1 AS k) s ON t.id = s.k WHEN MATCHED THEN UPDATE SET n = 5) SELECT 1;
b: SELECT n FROM t;
