-- What may be scratch, and whether it is in use: a lab holds its lease, or someone is idle in it.
-- A statement that is still running proves nothing, since the server does not notice that its
-- client has died until it ends.
SELECT DISTINCT ON (name) kind, name, EXISTS (
    SELECT FROM pg_stat_activity
    WHERE application_name = name OR (datname = name AND state IS DISTINCT FROM 'active'))
FROM (SELECT 'database', datname::text FROM pg_database
      UNION ALL SELECT 'schema', nspname FROM pg_namespace
      UNION ALL SELECT 'role', shobj_description(oid, 'pg_authid') FROM pg_roles) AS found (kind, name)
WHERE name LIKE 'isolab%'
ORDER BY name, kind
