-- The names in pg_catalog that an ALTER or a DROP without a schema would find first.
SELECT name FROM (
    SELECT proname, pronamespace FROM pg_proc
    UNION SELECT typname, typnamespace FROM pg_type
    UNION SELECT collname, collnamespace FROM pg_collation
    UNION SELECT cfgname, cfgnamespace FROM pg_ts_config
    UNION SELECT dictname, dictnamespace FROM pg_ts_dict
    UNION SELECT prsname, prsnamespace FROM pg_ts_parser
    UNION SELECT tmplname, tmplnamespace FROM pg_ts_template) AS object (name, schema)
WHERE schema = 'pg_catalog'::regnamespace
