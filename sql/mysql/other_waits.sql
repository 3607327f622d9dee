-- Metadata locks and GET_LOCK show only as states in the process list.
SELECT ID, STATE FROM information_schema.PROCESSLIST
WHERE STATE = 'User lock' OR STATE LIKE 'Waiting for %metadata lock' OR STATE = 'Waiting for table level lock'
