-- Drops roles that the lab has made, with the privileges that they were given.
DO $$
DECLARE
    doomed name;
BEGIN
    FOR doomed IN SELECT r.rolname FROM pg_roles r WHERE {condition} LOOP
        EXECUTE format('DROP OWNED BY %I', doomed);
        EXECUTE format('DROP ROLE %I', doomed);
    END LOOP;
END $$;
