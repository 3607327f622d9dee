-- Makes a connection as good as new. DISCARD ALL would also drop the driver's prepared statements.
ROLLBACK; CLOSE ALL; RESET ROLE; RESET ALL; DISCARD TEMP; DISCARD SEQUENCES;
SELECT pg_advisory_unlock_all();
