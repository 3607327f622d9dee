-- A write skew. To MySQL, the rest of each SELECT's line would be a comment.
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0), (2, 0);
a: BEGIN; SELECT n # 1 AS m FROM t WHERE id = 2; UPDATE t SET n = 10 WHERE id = 1; COMMIT;
b: BEGIN; SELECT n # 1 AS m FROM t WHERE id = 1; UPDATE t SET n = 10 WHERE id = 2; COMMIT;
