-- Every column of the scenario's tables: whether SQLite computes it, whether it can hold a value
-- that no text converts to, and its place in the primary key.
SELECT t.name, c.name, c.hidden > 1, iif(c.type = '' OR c.type LIKE '%blob%' OR c.type LIKE 'real' OR c.type LIKE 'doub%' OR c.type LIKE 'floa%', 'bytes', 'text'), nullif(c.pk, 0)
FROM sqlite_schema t, pragma_table_xinfo(t.name) c
WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite\_%' ESCAPE '\' AND t.name <> 'isolab_lock'
ORDER BY t.name, c.cid
