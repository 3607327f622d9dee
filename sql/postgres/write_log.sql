-- Reports each written row to the client as a notice. That reads no table, so it adds no lock and
-- no SSI conflict to the transaction. The trigger's argument is the lab's number for the table.
CREATE FUNCTION {schema}.isolab_log_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE INFO USING ERRCODE = 'IL001', MESSAGE = TG_ARGV[0],
        DETAIL = CASE WHEN TG_OP = 'INSERT' THEN '-' ELSE OLD::text END,
        HINT = CASE WHEN TG_OP = 'DELETE' THEN '-' ELSE NEW::text END;
    RETURN NULL;
END $$;
