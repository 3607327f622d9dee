-- The session that closes a cycle of waits is the victim.
CREATE TABLE accounts (id int PRIMARY KEY, balance int)
INSERT INTO accounts VALUES (1, 100), (2, 100)

alice: BEGIN
bob: BEGIN
alice: SELECT balance FROM accounts WHERE id = 1 FOR UPDATE
bob: SELECT balance FROM accounts WHERE id = 2 FOR SHARE
alice: UPDATE accounts SET balance = 0 WHERE id = 2
bob: UPDATE accounts SET balance = 0 WHERE id = 1
