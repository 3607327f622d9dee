setup { CREATE TABLE counter (n int); INSERT INTO counter VALUES (0); }
teardown { DROP TABLE counter; }
session a
setup { BEGIN; }
step a1 { UPDATE counter SET n = n + 1; }
step a2 { COMMIT; }
session b
step b1 { UPDATE counter SET n = n * 2 RETURNING n; }
permutation a1 b1 a2
