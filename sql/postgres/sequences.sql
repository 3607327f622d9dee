-- The scenario's sequences, and the step of each.
SELECT c.oid::regclass::text, s.seqincrement
FROM pg_sequence s
JOIN pg_class c ON c.oid = s.seqrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE {ours}
ORDER BY c.relname
