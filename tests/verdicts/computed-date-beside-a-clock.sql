-- One renewal is lost. The dates are computed, and so are not the clock's to rename.
CREATE TABLE plans (id int PRIMARY KEY, expires date, created timestamptz DEFAULT now());
INSERT INTO plans (id, expires) VALUES (1, '2024-01-01');
a, b: BEGIN; UPDATE plans SET expires = (SELECT expires + 30 FROM plans WHERE id = 1) WHERE id = 1; COMMIT;
