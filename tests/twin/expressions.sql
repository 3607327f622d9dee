-- Operators, casts and functions, with the names and the text of their results.
a:
SELECT 1 + 2 * 3, 7 / 2, -7 / 2, -7 % 3, 7 / 2.0, 1.50 * 2.0, 1.0 / 3, 10 / 4::numeric, 1e3, 100000 / 3.0, 0.00001 / 3, 2 ^ 10, 0 * 1.50;
SELECT 2147483647 + 1;
SELECT 2147483647::bigint + 1, -2147483648, 9223372036854775808, 5 & 3, 5 | 3, 5 # 3;
SELECT 32767::smallint + 1::smallint;
SELECT 1 / 0;
SELECT CASE WHEN 1 = 1 THEN 1 END, CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' ELSE 'c' END, CASE WHEN false THEN 1 ELSE 2.5 END;
SELECT 0.1::float8 + 0.2, 1e15::float8, 1e-5::float8, 123456.7::real, 1234567::real, 1.5::real * 2, 'NaN'::float8, '-Infinity'::float8, 2.5::float8::int, 2.5::int, 0.1::float8::numeric;
SELECT round(2.5), round(2.345, 2), round(1234.5, -2), trunc(-2.7), ceil(2.1), floor(-2.1), abs(-3), abs(-3.50), mod(7, 3), sign(-2.5), sqrt(16), power(2, 3), round(7), round(7, 2);
SELECT 12.345::numeric(5, 2), 1::decimal(65, 30), 0.5::numeric(3), '12'::int, ' 12 '::bigint, 1::boolean, true::int, true::text, 'yes'::boolean, CAST(1.5 AS text);
SELECT 1234.5::numeric(5, 2);
SELECT 'x'::int;
SELECT NULL AND false, NULL OR true, NULL AND true, NOT NULL::boolean, NULL = NULL, 1 IN (2, NULL), 1 NOT IN (2, 3), 1 IN (1, NULL), NULL IS NULL, 1 IS DISTINCT FROM NULL, NULL IS NOT TRUE;
SELECT (1, 2) < (1, 3), (1, NULL) = (2, 3), (1, NULL) = (1, 3), (2, 1) >= (2, 1), (1, 2) IN ((1, 2), (3, 4)), ROW(1, 2) <> ROW(1, 2), 2 BETWEEN 1 AND 3, 2 NOT BETWEEN 1 AND 3;
SELECT coalesce(NULL, 2, 3), nullif(1, 1), nullif(1, 2), greatest(1, NULL, 3), least('b', 'a'), 1 = ANY (ARRAY[1, 2]), 3 <> ALL ('{1,2}'), 1 > ALL (ARRAY[0, NULL]);
SELECT 'a' || 1 || true, concat('a', NULL, 1.50), concat_ws('-', 'a', NULL, 'b'), upper('abc'), lower('ABC'), initcap('ann o''neil'), length('héllo'), octet_length('héllo'), E'a\tb', $$it's$$;
SELECT substring('abcdef' FROM 2 FOR 3), substr('abcdef', 0, 3), substring('abcdef', 4), substring('ab12' FROM '[0-9]+'), left('abc', -1), right('abc', 2), position('c' IN 'abc'), strpos('abc', 'z');
SELECT trim('  a '), trim(LEADING 'x' FROM 'xxa'), rtrim('a00', '0'), btrim('xax', 'x'), lpad('7', 3, '0'), rpad('abc', 2), replace('aba', 'a', 'c'), repeat('ab', 2), reverse('abc'), split_part('a,b,c', ',', 2);
SELECT 'abc' LIKE 'a%', 'abc' LIKE '_b', 'a%c' LIKE 'a\%c', 'ABC' ILIKE 'a_c', 'abc' NOT LIKE '%b%', 'a_' LIKE 'a!_' ESCAPE '!', 'abc' ~ '^a.c$', 'abc' !~* 'B', starts_with('abc', 'ab'), chr(65), ascii('a');
SELECT md5('isolab'), hashtext(''), hashtext('quota:acme'), hashtext('a longer key, past twelve bytes'), hashtext('nine byte');
SELECT 'abcdef'::varchar(3), 'a'::char(3), 'a'::char(3) || 'b', 'a '::char(3) = 'a', length('a'::char(3));
SELECT DATE '2024-01-31' + 30, DATE '2024-03-01' - DATE '2024-02-01', DATE '2024-01-31' + interval '1 month', '2024-01-01 10:00'::timestamp - '2023-12-30 09:30', TIME '10:00' + interval '90 minutes';
SELECT '2024-06-03T10:00:00.120Z'::timestamptz, '2024-06-03 10:00+02'::timestamptz, '2024-06-03 10:00:00 +05:30'::timestamptz, '2024-06-03 10:00:00.5678'::timestamp(3), '2024-06-03 23:00'::timestamp::date;
SELECT '2024-02-30'::date;
SELECT 'soon'::timestamp;
SELECT interval '1 year 2 months 3 days 04:05:06.5', interval '90 min', interval '1.5 days', interval '-1 day 2 hours', interval '2h ago', interval 'PT15M', interval '1' day, 3 * interval '20 minutes', interval '1 day' / 4, -interval '1 hour', interval '0';
SELECT date_trunc('month', TIMESTAMP '2024-06-03 10:20'), date_trunc('week', DATE '2024-06-05'), extract(year FROM DATE '2024-06-03'), extract(dow FROM DATE '2024-06-03'), extract(epoch FROM interval '90 minutes'), date_part('hour', TIMESTAMP '2024-06-03 10:20');
SELECT TIMESTAMP '2024-06-03 10:00' AT TIME ZONE 'Europe/Paris', TIMESTAMPTZ '2024-01-03 10:00Z' AT TIME ZONE 'UTC', to_char(DATE '2024-06-03', 'YYYY/MM-DD'), to_timestamp(86400), make_date(2024, 2, 29), date(TIMESTAMP '2024-06-03 10:00');
SELECT (DATE '2024-01-01', DATE '2024-01-05') OVERLAPS (DATE '2024-01-05', DATE '2024-01-09'), (TIMESTAMP '2024-01-01 10:00', interval '1 hour') OVERLAPS (TIMESTAMP '2024-01-01 10:30', interval '1 hour');
SELECT now() > '2025-01-01', now() = current_timestamp, current_date <= now(), now() - interval '1 day' < now(), gen_random_uuid() <> gen_random_uuid(), random() < 1;
SELECT 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid, '{"bb": 1.50, "a": [1, {"c": null}], "a": true}'::jsonb, '{"a":  1}'::json, '{"a": 1}'::json ->> 'a';
SELECT d -> 'a', d ->> 'n', d -> 'list' -> -1, d #> '{a,b}', d #>> '{list,0}', d @> '{"a": {"b": 1}}', '{"n": 2}' <@ d, d ? 'n', d ?| ARRAY['x', 'n'], d || '{"n": 3}', d - 'a', (d ->> 'n')::int + 1, (d -> 'n')::int
  FROM (SELECT '{"a": {"b": 1}, "n": 2, "list": ["x", "y"]}'::jsonb AS d) s;
SELECT jsonb_set('{"a": {"b": 1}}', '{a,c}', to_jsonb(5)), jsonb_build_object('k', 1, 's', 'x', 'z', NULL), jsonb_build_array(1, 'a'), jsonb_array_length('[1, 2]'), jsonb_typeof('[]'), '[1]'::jsonb || '2';
SELECT ARRAY[1, 2] || 3, ARRAY['a b', NULL, ''], (ARRAY[5, 6])[2], array_length(ARRAY[1], 1), cardinality('{}'::int[]), array_to_string(ARRAY[1, 2], '+'), string_to_array('a,b', ','), ARRAY[1, 2] @> ARRAY[2], array_remove(ARRAY['a', 'b'], 'a');
SELECT current_setting('transaction_isolation');
SHOW transaction_isolation;
