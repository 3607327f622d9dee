-- MySQL: each waiting connection and a connection that blocks it. BLOCKING_THREAD_ID would name
-- the waiter itself when the row is an uncommitted insert, so the blocker is found by its
-- transaction's table lock.
SELECT waiter.PROCESSLIST_ID, blocker.PROCESSLIST_ID
FROM performance_schema.data_lock_waits w
JOIN performance_schema.threads waiter ON waiter.THREAD_ID = w.REQUESTING_THREAD_ID
LEFT JOIN performance_schema.data_locks held
    ON held.ENGINE_TRANSACTION_ID = w.BLOCKING_ENGINE_TRANSACTION_ID AND held.LOCK_TYPE = 'TABLE'
LEFT JOIN performance_schema.threads blocker ON blocker.THREAD_ID = held.THREAD_ID
