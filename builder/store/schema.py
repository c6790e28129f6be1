"""The database's format. Each entry takes it one version on; released entries never change."""

MIGRATIONS = [
    """
    CREATE TABLE queue (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        target TEXT NOT NULL, name TEXT NOT NULL, version TEXT NOT NULL,
        job TEXT NOT NULL,
        state TEXT NOT NULL,            -- ready, delayed, waiting or running
        priority INTEGER NOT NULL,
        uploaded REAL NOT NULL,
        since REAL NOT NULL,            -- results older than this say nothing about this try
        not_before REAL NOT NULL DEFAULT 0,
        durable INTEGER NOT NULL,       -- 0: wanted only while `requester` lives
        requester TEXT,
        tries INTEGER NOT NULL DEFAULT 0,
        rounds INTEGER NOT NULL DEFAULT 0,
        losses INTEGER NOT NULL DEFAULT 0,
        owner TEXT, token TEXT UNIQUE, worker TEXT, lease TEXT, heard REAL,
        log TEXT NOT NULL,
        UNIQUE (target, name, version)
    );
    CREATE INDEX queue_order ON queue (state, target, priority, uploaded DESC, id);
    CREATE INDEX queue_due ON queue (state, not_before);
    CREATE INDEX queue_requester ON queue (requester) WHERE requester NOT NULL;
    CREATE TABLE waits (
        job INTEGER NOT NULL REFERENCES queue ON DELETE CASCADE,
        need INTEGER NOT NULL REFERENCES queue ON DELETE CASCADE,
        PRIMARY KEY (job, need)
    );
    CREATE INDEX waits_need ON waits (need);

    CREATE TABLE builds (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        target TEXT NOT NULL, name TEXT NOT NULL, version TEXT NOT NULL,
        status TEXT NOT NULL, cause TEXT, detail TEXT, subject TEXT,
        finished REAL NOT NULL, seconds REAL NOT NULL,
        latest INTEGER NOT NULL,
        log TEXT NOT NULL,
        wheel INTEGER,
        circumstances TEXT NOT NULL,    -- a failure is tried again when these change
        outcome BLOB NOT NULL           -- zlib-compressed JSON, without the record
    );
    CREATE INDEX builds_release ON builds (name, version, target);
    CREATE INDEX builds_finished ON builds (finished, status, cause);
    CREATE INDEX builds_latest ON builds (status, cause, subject, target) WHERE latest;

    CREATE TABLE wheels (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        target TEXT NOT NULL, name TEXT NOT NULL, version TEXT NOT NULL,
        filename TEXT NOT NULL, size INTEGER NOT NULL, sha256 TEXT NOT NULL,
        untagged_sha256 TEXT NOT NULL, sdist_sha256 TEXT NOT NULL, metadata_sha256 TEXT NOT NULL,
        record_sha256 TEXT NOT NULL,
        private INTEGER NOT NULL,
        requires_python TEXT, summary TEXT,
        requires TEXT NOT NULL, apt_runtime TEXT NOT NULL,  -- JSON lists
        published REAL NOT NULL,
        yanked TEXT, yanked_by TEXT,    -- the reason; user or upstream
        verified INTEGER, verified_at REAL NOT NULL DEFAULT 0,
        UNIQUE (name, target, filename)
    );
    CREATE INDEX wheels_target ON wheels (target, name);
    CREATE INDEX wheels_verified ON wheels (verified_at);
    CREATE TABLE inputs (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;

    -- What the index has yet to show: a project, a build, an input or the root pages.
    CREATE TABLE stale (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, key TEXT NOT NULL,
        UNIQUE (kind, key)
    );

    CREATE TABLE projects (
        name TEXT PRIMARY KEY,
        private INTEGER NOT NULL DEFAULT 0,
        serial INTEGER,
        baseline TEXT,                  -- JSON: the versions that were old when watching began
        checked REAL NOT NULL DEFAULT 0
    );
    CREATE TABLE pending (
        name TEXT PRIMARY KEY, serial INTEGER, version TEXT,
        is_new INTEGER NOT NULL, noticed REAL NOT NULL, tried REAL NOT NULL DEFAULT 0
    );
    CREATE TABLE private_files (
        name TEXT NOT NULL, version TEXT NOT NULL, filename TEXT NOT NULL, sha256 TEXT NOT NULL,
        PRIMARY KEY (name, version)
    );
    CREATE TABLE closures (
        target TEXT NOT NULL, requirement TEXT NOT NULL, done INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (target, requirement)
    );
    CREATE INDEX closures_open ON closures (done);
    CREATE TABLE workers (name TEXT PRIMARY KEY, targets TEXT NOT NULL, heard REAL NOT NULL);
    CREATE TABLE state (key TEXT PRIMARY KEY, value);
    """,
    """
    ALTER TABLE queue ADD COLUMN checkpoint TEXT;   -- JSON: how far a waiting job has come
    ALTER TABLE waits ADD COLUMN for_tests INTEGER NOT NULL DEFAULT 0;  -- gives way in a cycle
    ALTER TABLE wheels ADD COLUMN tested TEXT;
    CREATE INDEX wheels_tested ON wheels (tested);
    ALTER TABLE projects ADD COLUMN quarantined INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX projects_quarantined ON projects (name) WHERE quarantined;
    CREATE TABLE records (
        wheel INTEGER PRIMARY KEY REFERENCES wheels ON DELETE CASCADE,
        text BLOB NOT NULL              -- zlib-compressed
    );
    CREATE TABLE other_sdists (         -- those that gave the same bytes as a wheel's own
        wheel INTEGER NOT NULL REFERENCES wheels ON DELETE CASCADE, sha256 TEXT NOT NULL,
        PRIMARY KEY (wheel, sha256)
    );
    CREATE TABLE removals (
        name TEXT NOT NULL, target TEXT NOT NULL, version TEXT NOT NULL, filename TEXT NOT NULL,
        sha256 TEXT NOT NULL, sdist_sha256 TEXT NOT NULL,
        PRIMARY KEY (name, target, filename)
    );
    """,
    """
    -- SQLite does not notice a changed value, and `check` must not copy one over a sound file.
    CREATE TABLE decision_hashes (name TEXT PRIMARY KEY, hash TEXT NOT NULL);
    DELETE FROM state WHERE key = 'complete';       -- so that Store fills the new table
    """,
    """
    ALTER TABLE wheels ADD COLUMN bundled_from TEXT;    -- if self-contained: the plain one's hash
    """,
    """
    -- Who may see a row. privacy.py fills these in; until then, NULL counts as private.
    ALTER TABLE wheels RENAME COLUMN private TO private_sdist;
    ALTER TABLE wheels ADD COLUMN private INTEGER;
    ALTER TABLE builds ADD COLUMN private INTEGER;
    ALTER TABLE queue ADD COLUMN private INTEGER;
    ALTER TABLE inputs ADD COLUMN audience INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX wheels_public ON wheels (target, name) WHERE private = 0;
    CREATE INDEX builds_public ON builds (name) WHERE private = 0;
    CREATE INDEX builds_public_finished ON builds (finished, status, cause) WHERE private = 0;
    ALTER TABLE wheels ADD COLUMN chosen REAL;      -- when it was last asked for over a later one
    DELETE FROM state WHERE key = 'complete';
    """,
    """
    ALTER TABLE builds RENAME COLUMN circumstances TO settings_key;
    """,
    """
    ALTER TABLE wheels ADD COLUMN incomplete INTEGER NOT NULL DEFAULT 0;  -- as its record says
    CREATE INDEX wheels_incomplete ON wheels (id) WHERE incomplete;
    DELETE FROM state WHERE key = 'complete';
    """,
    """
    CREATE TABLE usage (                -- what installers asked for. It has no addresses.
        day INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, target TEXT NOT NULL,
        private INTEGER NOT NULL, count INTEGER NOT NULL,
        PRIMARY KEY (day, kind, name, target, private)
    ) WITHOUT ROWID;
    CREATE TABLE admissions (           -- the releases that installers have had built lately
        target TEXT NOT NULL, name TEXT NOT NULL, version TEXT NOT NULL, at REAL NOT NULL,
        PRIMARY KEY (target, name, version)
    );
    CREATE TABLE kept_current (
        name TEXT NOT NULL, target TEXT NOT NULL,
        newest TEXT NOT NULL,           -- upstream's latest version when it was asked for
        asked REAL NOT NULL,
        PRIMARY KEY (name, target)
    );
    """,
]
