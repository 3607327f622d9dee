-- Every column of the scenario's tables: the table's SQL name and plain name, the column's name,
-- whether the server computes it, and its place in the primary key.
SELECT c.oid::regclass::text,
       CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END AS name,
       a.attname, a.attgenerated <> '',
       (SELECT k.place FROM pg_constraint p, unnest(p.conkey) WITH ORDINALITY AS k(attnum, place)
        WHERE p.conrelid = c.oid AND p.contype = 'p' AND k.attnum = a.attnum)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind = 'r' AND {ours}
  AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')
ORDER BY c.oid, a.attnum
