"""Settings, the database, the job queue and the artifact store."""
