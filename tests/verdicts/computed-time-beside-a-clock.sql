-- One renewal is lost. The clock has not moved by two minutes between the run and its replay.
CREATE TABLE leases (id int PRIMARY KEY, expires timestamptz DEFAULT now());
INSERT INTO leases (id) VALUES (1);
a, b: BEGIN; UPDATE leases SET expires = (SELECT expires + interval '2 minutes' FROM leases WHERE id = 1) WHERE id = 1; COMMIT;
