-- Every column of the scenario's tables: whether the server computes it, what it holds, and
-- its place in the primary key.
SELECT c.TABLE_NAME, c.COLUMN_NAME, coalesce(c.GENERATION_EXPRESSION, '') <> '',
       CASE WHEN c.DATA_TYPE = 'bit' THEN 'bits' WHEN c.DATA_TYPE REGEXP 'blob|binary|geom|point|linestring|polygon' THEN 'bytes' END,
       (SELECT k.ORDINAL_POSITION FROM information_schema.KEY_COLUMN_USAGE k
        WHERE k.TABLE_SCHEMA = '{database}' AND k.TABLE_NAME = c.TABLE_NAME AND k.COLUMN_NAME = c.COLUMN_NAME
          AND k.CONSTRAINT_NAME = 'PRIMARY')
FROM information_schema.COLUMNS c
WHERE c.TABLE_SCHEMA = '{database}' AND c.TABLE_NAME IN
    (SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = '{database}' AND TABLE_TYPE = 'BASE TABLE')
ORDER BY c.TABLE_NAME, c.ORDINAL_POSITION
