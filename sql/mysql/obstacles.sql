-- What keeps the lab from staging a state and rolling it back.
SELECT concat('the trigger ', TRIGGER_NAME, ' cannot be switched off while a state is staged')
FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = '{database}'
UNION ALL
SELECT concat('the table ', TABLE_NAME, ' is not InnoDB, so it cannot be rolled back')
FROM information_schema.TABLES WHERE TABLE_SCHEMA = '{database}' AND TABLE_TYPE = 'BASE TABLE' AND ENGINE <> 'InnoDB'
