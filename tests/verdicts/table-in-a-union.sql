-- Each session reads the table that the other fills.
CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE u (id int PRIMARY KEY);
CREATE TABLE other (id int PRIMARY KEY);
a: BEGIN; SELECT * FROM other UNION ALL TABLE t; INSERT INTO u VALUES (1); COMMIT;
b: BEGIN; SELECT * FROM other UNION ALL TABLE u; INSERT INTO t VALUES (1); COMMIT;
