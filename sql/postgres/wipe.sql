-- Drops every schema that is the lab's.
DO $$
DECLARE
    doomed name;
BEGIN
    FOR doomed IN SELECT n.nspname FROM pg_namespace n WHERE {ours} LOOP
        EXECUTE format('DROP SCHEMA %I CASCADE', doomed);
    END LOOP;
END $$;
