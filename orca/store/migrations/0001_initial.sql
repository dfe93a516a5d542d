-- Written once for SQLite and Postgres. Times are UTC seconds. `keys` columns hold KeySet.encode().
-- `revision` is that of the transaction that last wrote the row: a process catches up by reading
-- the rows above the revision it has.

-- One row.
CREATE TABLE head (
    id TEXT PRIMARY KEY,
    revision BIGINT NOT NULL,
    horizon BIGINT NOT NULL, -- a process at an earlier revision can't catch up, and reads everything
    last_run BIGINT NOT NULL,
    last_commit BIGINT NOT NULL,
    last_rebuild BIGINT NOT NULL,
    last_charge BIGINT NOT NULL
);

-- The project's settings under the name '', and each pipeline's under its own, as JSON.
CREATE TABLE definitions (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE pipelines (
    name TEXT PRIMARY KEY,
    registered DOUBLE PRECISION NOT NULL,
    retired SMALLINT NOT NULL,
    pause TEXT,
    last_fire BIGINT,
    next_fire BIGINT,
    laps TEXT NOT NULL,
    strikes TEXT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX pipelines_by_revision ON pipelines (revision);

-- Bit n of `bits`, in hexadecimal, is partition block * 1024 + n.
CREATE TABLE ledger (
    subject TEXT NOT NULL,
    fact TEXT NOT NULL,
    scope TEXT NOT NULL,
    block BIGINT NOT NULL,
    bits TEXT NOT NULL,
    revision BIGINT NOT NULL,
    PRIMARY KEY (subject, fact, scope, block)
);
CREATE INDEX ledger_by_revision ON ledger (revision);

CREATE TABLE runs (
    id BIGINT PRIMARY KEY,
    pipeline TEXT NOT NULL,
    kind TEXT NOT NULL,
    keys TEXT NOT NULL,
    trigger TEXT NOT NULL,
    rank SMALLINT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    rebuild BIGINT,
    status TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    deaths BIGINT NOT NULL,
    version TEXT,
    started DOUBLE PRECISION,
    attempt_started DOUBLE PRECISION,
    advanced DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    retry_at DOUBLE PRECISION,
    owner TEXT,
    cancelling SMALLINT NOT NULL,
    error TEXT NOT NULL,
    progress TEXT NOT NULL,
    failed_keys TEXT NOT NULL,
    owed TEXT NOT NULL,
    overtaken TEXT NOT NULL,
    fired TEXT NOT NULL,
    outdated TEXT NOT NULL,
    recorded TEXT NOT NULL,
    is_open SMALLINT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX runs_by_revision ON runs (revision);
CREATE INDEX runs_by_pipeline ON runs (pipeline, id);
CREATE INDEX runs_open ON runs (id) WHERE is_open = 1;

-- The promise that a partition is in at most one live run.
CREATE TABLE claims (
    pipeline TEXT NOT NULL,
    key BIGINT NOT NULL,
    run BIGINT NOT NULL,
    PRIMARY KEY (pipeline, key)
);

CREATE TABLE steps (
    run BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    step TEXT NOT NULL,
    key BIGINT NOT NULL,
    gathers SMALLINT NOT NULL,
    started DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION NOT NULL,
    error TEXT NOT NULL,
    PRIMARY KEY (run, attempt, step, key)
);

-- The promise that a schedule fires once for each time.
CREATE TABLE fires (
    pipeline TEXT NOT NULL,
    at BIGINT NOT NULL,
    run BIGINT,
    PRIMARY KEY (pipeline, at)
);

CREATE TABLE commits (
    id BIGINT PRIMARY KEY,
    dataset TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    named TEXT,
    pipeline TEXT,
    run BIGINT,
    step TEXT,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    seen SMALLINT NOT NULL,
    note TEXT NOT NULL,
    written_from DOUBLE PRECISION,
    written_until DOUBLE PRECISION,
    revision BIGINT NOT NULL
);
CREATE INDEX commits_written ON commits (dataset, written_until) WHERE written_until IS NOT NULL;
CREATE INDEX commits_by_dataset ON commits (dataset, id);
CREATE INDEX commits_by_revision ON commits (revision);
CREATE INDEX commits_unseen ON commits (id) WHERE seen = 0;

-- Every snapshot ID that orca didn't make up itself. It outlives `commits`, so none counts twice.
CREATE TABLE snapshots (
    dataset TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    partitions TEXT NOT NULL,
    PRIMARY KEY (dataset, snapshot)
);

-- The promise that a sensor is shown a snapshot once. The runs that answer it come after `after_run`.
CREATE TABLE sensed (
    commit_id BIGINT NOT NULL,
    pipeline TEXT NOT NULL,
    partitions TEXT NOT NULL,
    after_run BIGINT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (commit_id, pipeline)
);

-- A key that is no longer pending keeps its row, with no `since`, so that other processes learn of it.
CREATE TABLE pending (
    pipeline TEXT NOT NULL,
    key BIGINT NOT NULL,
    since DOUBLE PRECISION,
    revision BIGINT NOT NULL,
    PRIMARY KEY (pipeline, key)
);
CREATE INDEX pending_by_revision ON pending (revision);
CREATE INDEX pending_now ON pending (since) WHERE since IS NOT NULL;

CREATE TABLE rebuilds (
    id BIGINT PRIMARY KEY,
    dataset TEXT NOT NULL,
    partitions TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    plan TEXT NOT NULL,
    status TEXT NOT NULL,
    ended DOUBLE PRECISION,
    revision BIGINT NOT NULL
);
CREATE INDEX rebuilds_by_revision ON rebuilds (revision);

-- The keys of keyed pipelines, numbered from 0 without gaps.
CREATE TABLE key_names (
    key BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

CREATE TABLE sources (
    dataset TEXT PRIMARY KEY,
    cursor TEXT,
    error TEXT NOT NULL,
    error_since DOUBLE PRECISION,
    notices TEXT NOT NULL,
    held TEXT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX sources_by_revision ON sources (revision);

CREATE TABLE owners (
    id TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    pid BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    role TEXT NOT NULL,
    pool TEXT,
    max_runs BIGINT,
    cpus DOUBLE PRECISION,
    memory_gb DOUBLE PRECISION
);

CREATE TABLE machines (
    id TEXT PRIMARY KEY,
    pipeline TEXT NOT NULL,
    placement TEXT NOT NULL,
    shape TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    run BIGINT NOT NULL,
    phase TEXT NOT NULL,
    launcher TEXT,
    clock_offset DOUBLE PRECISION NOT NULL,
    handles TEXT NOT NULL,
    idle_since DOUBLE PRECISION,
    released DOUBLE PRECISION,
    ended DOUBLE PRECISION,
    trouble TEXT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX machines_by_revision ON machines (revision);
CREATE INDEX machines_open ON machines (id) WHERE ended IS NULL;

CREATE TABLE charges (
    id BIGINT PRIMARY KEY,
    machine TEXT NOT NULL,
    pipeline TEXT NOT NULL,
    run BIGINT NOT NULL,
    fill SMALLINT NOT NULL,
    hourly DOUBLE PRECISION,
    started DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    due DOUBLE PRECISION,
    revision BIGINT NOT NULL
);
CREATE INDEX charges_by_revision ON charges (revision);
CREATE INDEX charges_by_end ON charges (ended);

CREATE TABLE log_tails (
    run BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    place TEXT NOT NULL,
    written BIGINT NOT NULL,
    tail TEXT NOT NULL, -- in base64
    PRIMARY KEY (run, attempt)
);

-- The promise that an event is recorded as one alert.
CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    attempts BIGINT NOT NULL,
    due DOUBLE PRECISION,
    delivered TEXT NOT NULL,
    error TEXT NOT NULL
);
CREATE INDEX alerts_due ON alerts (due) WHERE due IS NOT NULL;

-- What people asked for. `at` is on the real clock.
CREATE TABLE actions (
    revision BIGINT PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    who TEXT NOT NULL,
    what TEXT NOT NULL
);
