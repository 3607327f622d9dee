-- Each table's first page, and the largest key that AUTOINCREMENT has given in it.
SELECT t.rootpage, coalesce((SELECT seq FROM sqlite_sequence WHERE name = t.name), 0)
FROM sqlite_schema t
WHERE t.type = 'table'
