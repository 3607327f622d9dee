-- At read committed, a writer that has waited goes on with the newest version.
CREATE TABLE accounts (id int PRIMARY KEY, balance int)
INSERT INTO accounts VALUES (1, 100)

alice: BEGIN
bob: BEGIN
alice: UPDATE accounts SET balance = balance - 30
bob: UPDATE accounts SET balance = balance - 50 WHERE balance >= 50
alice: COMMIT

-- It tests its condition again, too. This time the condition no longer holds.
alice: UPDATE accounts SET balance = balance - 50 WHERE balance >= 50
bob: COMMIT
