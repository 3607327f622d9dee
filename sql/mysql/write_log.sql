-- Appends each written row to a user variable, which touches no table and takes no lock. An entry
-- is the table's number, the old row and the new; cells are hexadecimal, N for NULL, and start
-- with a colon where they are binary.
CREATE TRIGGER isolab_{event}_{number} AFTER {event} ON {table} FOR EACH ROW
SET @isolab_log = concat(coalesce(@isolab_log, ''), '{number}/', {old}, '/', {new}, ';')
