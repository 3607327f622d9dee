CREATE SCHEMA bank;
CREATE DOMAIN bank.amount AS integer CHECK (VALUE >= 0);
CREATE TABLE bank.accounts (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, balance bank.amount, note text, photo bytea);
CREATE TABLE audit (id serial PRIMARY KEY, was integer, is_now integer);
CREATE FUNCTION bank.record() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO audit (was, is_now) VALUES (OLD.balance, NEW.balance);
  RETURN NULL;
END $$;
CREATE TRIGGER record AFTER UPDATE ON bank.accounts FOR EACH ROW EXECUTE FUNCTION bank.record();
INSERT INTO bank.accounts (balance, note, photo) VALUES (10, E'tab\tline\n\\. ''q''; \\N', '\x00ff');
GRANT SELECT ON bank.accounts TO PUBLIC;
COMMENT ON TABLE audit IS 'every; change';

CREATE TABLE events (at date, what text) PARTITION BY RANGE (at);
CREATE TABLE events_2030 PARTITION OF events FOR VALUES FROM ('2030-01-01') TO ('2031-01-01');
CREATE TABLE frozen (n integer);
CREATE RULE keep AS ON DELETE TO frozen DO INSTEAD NOTHING;
CREATE MATERIALIZED VIEW totals AS SELECT sum(balance) FROM bank.accounts;
CREATE TABLE branches (id integer PRIMARY KEY, place point);
CREATE INDEX ON branches USING gist (place);
INSERT INTO branches VALUES (1, '(1,2)');
CREATE FUNCTION anything() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'SELECT 1'; RETURN NEW; END $$;
CREATE TRIGGER dynamic BEFORE INSERT ON branches FOR EACH ROW EXECUTE FUNCTION anything();
