-- What may be scratch, and whether it is in use: a lab holds its lease, or someone is in it.
SELECT schema_name, NOT is_free_lock(left(schema_name, 64)) OR EXISTS (
    SELECT 1 FROM information_schema.processlist WHERE cast(db AS binary) = cast(schema_name AS binary))
FROM information_schema.schemata
WHERE schema_name LIKE 'isolab%'
ORDER BY schema_name
