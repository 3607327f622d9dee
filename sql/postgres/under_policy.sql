-- The tables on which row-level security holds for the lab's role too.
SELECT c.oid::regclass::text
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE {ours} AND c.relrowsecurity AND row_security_active(c.oid)
