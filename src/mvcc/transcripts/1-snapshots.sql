-- A reader keeps its snapshot, and so keeps an old version alive. Nobody waits.
CREATE TABLE accounts (id int PRIMARY KEY, balance int)
INSERT INTO accounts VALUES (1, 100)

alice: BEGIN ISOLATION LEVEL REPEATABLE READ
alice: SELECT balance FROM accounts
bob: UPDATE accounts SET balance = 70
alice: SELECT balance FROM accounts

-- Once no snapshot can see the old version, it is pruned.
alice: COMMIT
