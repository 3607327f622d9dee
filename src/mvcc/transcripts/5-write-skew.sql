-- Each writes another row, so no lock notices, and nobody is left on call.
CREATE TABLE doctors (name text, on_call boolean)
INSERT INTO doctors VALUES ('alice', true), ('bob', true)

alice: BEGIN ISOLATION LEVEL REPEATABLE READ
bob: BEGIN ISOLATION LEVEL REPEATABLE READ
alice: SELECT count(*) FROM doctors WHERE on_call
bob: SELECT count(*) FROM doctors WHERE on_call
alice: UPDATE doctors SET on_call = false WHERE name = 'alice'
bob: UPDATE doctors SET on_call = false WHERE name = 'bob'
alice: COMMIT
bob: COMMIT
