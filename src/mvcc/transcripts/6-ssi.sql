-- The same steps. SSI records the reads, finds two rw conflicts in a row, and aborts one side.
CREATE TABLE doctors (name text, on_call boolean)
INSERT INTO doctors VALUES ('alice', true), ('bob', true)

alice: BEGIN ISOLATION LEVEL SERIALIZABLE
bob: BEGIN ISOLATION LEVEL SERIALIZABLE
alice: SELECT count(*) FROM doctors WHERE on_call
bob: SELECT count(*) FROM doctors WHERE on_call
alice: UPDATE doctors SET on_call = false WHERE name = 'alice'
bob: UPDATE doctors SET on_call = false WHERE name = 'bob'
alice: COMMIT
bob: COMMIT
