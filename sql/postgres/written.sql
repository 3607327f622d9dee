-- Some tables, and all that refer to them, since those must be emptied with them. Of each: whether
-- the planner knows its size, and whether its rows are all that a refill needs to bring back.
WITH RECURSIVE written (oid) AS (
    SELECT unnest(ARRAY[{tables}]::regclass[])::oid
    UNION
    SELECT k.conrelid FROM pg_constraint k JOIN written w ON k.confrelid = w.oid)
SELECT c.oid::regclass::text, c.reltuples > 0,
       NOT row_security_active(c.oid) AND (c.relhasindex OR c.reltuples < 0) AND c.reltuples <> 0
       AND NOT EXISTS (SELECT FROM pg_inherits i WHERE c.oid IN (i.inhrelid, i.inhparent))
       AND NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgenabled IN ('A', 'R'))
FROM written JOIN pg_class c USING (oid)
