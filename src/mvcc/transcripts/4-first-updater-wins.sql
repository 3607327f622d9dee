-- With one snapshot for the whole transaction, the second writer of a row must fail.
CREATE TABLE accounts (id int PRIMARY KEY, balance int)
INSERT INTO accounts VALUES (1, 100)

alice: BEGIN ISOLATION LEVEL REPEATABLE READ
bob: BEGIN ISOLATION LEVEL REPEATABLE READ
alice: UPDATE accounts SET balance = balance - 30
bob: UPDATE accounts SET balance = balance - 50
alice: COMMIT
