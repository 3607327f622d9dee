-- An open transaction's versions are its own, and a rollback erases them.
CREATE TABLE accounts (id int PRIMARY KEY, balance int)
INSERT INTO accounts VALUES (1, 100)

alice: BEGIN
bob: BEGIN
alice: UPDATE accounts SET balance = 90
alice: SAVEPOINT before
alice: UPDATE accounts SET balance = 0
bob: SELECT balance FROM accounts
alice: ROLLBACK TO before
alice: ROLLBACK
