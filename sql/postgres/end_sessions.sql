-- Ends the lab's sessions that still hold a lock in its schema. A server does not notice that a
-- client has died until its statement ends.
SELECT pg_terminate_backend(a.pid)
FROM pg_stat_activity a
WHERE a.application_name ~ '^isola(b|tion)/' AND a.datname = current_database() AND EXISTS (
    SELECT FROM pg_locks l
    JOIN pg_class c ON c.oid = l.relation
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE l.pid = a.pid AND {ours})
