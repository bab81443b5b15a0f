"""The schema, as the scripts that build it. `user_version` counts the scripts that have run.

A row is a struct, kept as JSON in `data`; the other columns copy the fields that queries use.
"""

MIGRATIONS = [
    """
    CREATE TABLE facts (key TEXT PRIMARY KEY, at REAL, data BLOB);

    CREATE TABLE sessions (id TEXT PRIMARY KEY, seen REAL, ended REAL, data BLOB);

    CREATE TABLE files (id TEXT PRIMARY KEY, project TEXT, path TEXT, at REAL, data BLOB);
    CREATE INDEX files_by_age ON files (at);

    CREATE TABLE changes (
        id TEXT PRIMARY KEY, project TEXT, path TEXT, state TEXT, session TEXT, authors TEXT,
        last REAL, due REAL, data BLOB
    );
    CREATE INDEX changes_by_file ON changes (project, path);

    CREATE TABLE findings (
        id TEXT PRIMARY KEY, project TEXT, file TEXT, status TEXT, severity TEXT, lapsed INTEGER,
        created REAL, closed REAL, data BLOB
    );
    CREATE INDEX findings_by_status ON findings (project, status, file);
    CREATE INDEX findings_by_age ON findings (project, created, status);
    CREATE INDEX findings_lapsed ON findings (project, closed) WHERE lapsed;

    CREATE TABLE deliveries (
        id TEXT PRIMARY KEY, finding TEXT, session TEXT, agent TEXT, heard INTEGER, data BLOB
    );
    CREATE INDEX deliveries_by_session ON deliveries (session, heard);
    CREATE INDEX deliveries_by_finding ON deliveries (finding);

    CREATE TABLE notices (id TEXT PRIMARY KEY, project TEXT, at REAL, data BLOB);

    CREATE TABLE reviews (id TEXT PRIMARY KEY, project TEXT, outcome TEXT, at REAL, data BLOB);
    CREATE INDEX reviews_by_age ON reviews (project, at);
    CREATE INDEX reviews_failed ON reviews (project, at) WHERE outcome = 'failed';

    CREATE TABLE verdicts (id TEXT PRIMARY KEY, at REAL, data BLOB);

    CREATE TABLE jobs (
        id TEXT PRIMARY KEY, project TEXT, state TEXT, unread_by TEXT, created REAL, data BLOB
    );
    CREATE INDEX jobs_by_age ON jobs (created);
    CREATE INDEX jobs_unread ON jobs (unread_by) WHERE unread_by IS NOT NULL;

    CREATE TABLE job_log (job TEXT, at REAL, text TEXT);
    CREATE INDEX job_log_by_job ON job_log (job);

    CREATE TABLE debates (id TEXT PRIMARY KEY, project TEXT, created REAL, data BLOB);
    """,
    # The rows of the three old tables need more than SQL. `daemon/upgrade.py` converts them.
    """
    DROP INDEX files_by_age; DROP INDEX changes_by_file;
    DROP INDEX findings_by_status; DROP INDEX findings_by_age; DROP INDEX findings_lapsed;
    ALTER TABLE files RENAME TO files_v1;
    ALTER TABLE changes RENAME TO changes_v1;
    ALTER TABLE findings RENAME TO findings_v1;
    DELETE FROM facts WHERE key GLOB 'answer:*';
    DELETE FROM verdicts;

    CREATE TABLE files (
        id TEXT PRIMARY KEY, project TEXT, text TEXT, reported REAL, at REAL, data BLOB
    );
    CREATE INDEX files_by_report ON files (project, reported);

    CREATE TABLE changes (
        id TEXT PRIMARY KEY, project TEXT, path TEXT, state TEXT, session TEXT, authors TEXT,
        last REAL, due REAL, data BLOB
    );
    CREATE INDEX changes_by_file ON changes (project, path);

    CREATE TABLE findings (
        id TEXT PRIMARY KEY, repository TEXT, file TEXT, status TEXT, created REAL, closed REAL,
        data BLOB
    );
    CREATE INDEX findings_by_age ON findings (repository, created, status, file);
    CREATE TABLE finding_files (
        repository TEXT, path TEXT, finding TEXT, PRIMARY KEY (repository, path, finding)
    ) WITHOUT ROWID;
    CREATE INDEX finding_files_by_finding ON finding_files (finding);
    CREATE TABLE checked_files (
        repository TEXT, path TEXT, checkout TEXT, stamp TEXT,
        PRIMARY KEY (repository, path, checkout)
    ) WITHOUT ROWID;
    CREATE TABLE sightings (
        finding_id TEXT, checkout TEXT, file TEXT, status TEXT, severity TEXT, created REAL,
        lost INTEGER, data BLOB, PRIMARY KEY (finding_id, checkout)
    );
    CREATE INDEX sightings_by_status ON sightings (checkout, status, created, file, finding_id);
    CREATE INDEX sightings_lost ON sightings (checkout, created, finding_id) WHERE lost;

    CREATE TABLE coverage (
        repository TEXT, path TEXT, before TEXT, after TEXT, at REAL,
        PRIMARY KEY (repository, path, before, after)
    ) WITHOUT ROWID;
    CREATE INDEX coverage_by_result ON coverage (repository, after);
    """,
    # `daemon/upgrade.py` finishes this one too, and then drops `version_2`.
    """
    CREATE TABLE version_2 (unused);
    ALTER TABLE changes ADD COLUMN deadline REAL;
    ALTER TABLE changes ADD COLUMN in_turn INTEGER;
    ALTER TABLE changes ADD COLUMN snapshot TEXT;
    ALTER TABLE sightings ADD COLUMN unfinished INTEGER DEFAULT 0;
    ALTER TABLE coverage ADD COLUMN head TEXT;
    CREATE TABLE rulings (edit TEXT, finding TEXT, PRIMARY KEY (edit, finding)) WITHOUT ROWID;
    DELETE FROM checked_files;
    """,
]
