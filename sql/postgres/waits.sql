-- For each backend: who blocks it, and on what. Only the second function sees a DEFERRABLE wait.
SELECT array_to_string(pg_blocking_pids(pid) || pg_safe_snapshot_blocking_pids(pid), ','),
       (SELECT wait_event FROM pg_stat_get_activity(pid))
FROM unnest(ARRAY[{pids}]) AS pid
