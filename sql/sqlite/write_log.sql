-- Hands each written row to a function that the lab has registered on the connection.
CREATE TRIGGER isolab_{event}_{number} AFTER {event} ON {table} BEGIN
    SELECT isolab_log({number}, '{event}', {cells});
END;
