CREATE TABLE orca_migrations (number BIGINT PRIMARY KEY, name TEXT NOT NULL
);
INSERT INTO orca_migrations VALUES (1, '0001_initial');
CREATE TABLE head (
    id TEXT PRIMARY KEY,
    revision BIGINT NOT NULL,
    horizon BIGINT NOT NULL, -- a process at an earlier revision can't catch up, and reads everything
    last_run BIGINT NOT NULL,
    last_commit BIGINT NOT NULL,
    last_rebuild BIGINT NOT NULL,
    last_charge BIGINT NOT NULL
);
INSERT INTO head VALUES ('aa2c985b', 27, 2, 9, 7, 1, 0);
CREATE TABLE definitions (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);
INSERT INTO definitions VALUES ('', '{"root": "/project", "levels": {"days": 0, "flaky": 0, "month": 1}}');
INSERT INTO definitions VALUES ('days', '{"name": "days", "steps": [{"name": "main", "run": "true", "reads": [{"dataset": "raw"}], "writes": ["days"]}], "partitions": "daily", "start": "2024-03-08", "schedule": "@daily", "fills": "all", "env": {"KEY": {"from_env": "K"}}}');
INSERT INTO definitions VALUES ('flaky', '{"name": "flaky", "steps": [{"name": "main", "run": "true", "writes": ["flaky"]}], "catchup": "latest", "retries": 1, "retry_delay": 86400}');
INSERT INTO definitions VALUES ('month', '{"name": "month", "steps": [{"name": "main", "run": "true", "reads": [{"dataset": "days"}], "writes": ["month"], "version": 2}], "partitions": "monthly", "timezone": "Europe/Berlin", "sensor": true}');
INSERT INTO definitions VALUES ('old', '{"name": "old", "steps": [{"name": "main", "run": "true", "writes": ["old"]}], "partitions": "daily"}');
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
INSERT INTO pipelines VALUES ('days', 1710417600.0, 0, NULL, 1710460800, 1710547200, '[[[1710417600.0, 1710417601.0, 1], [1710417601.0, 1710417602.0, 0], [1710417602.0, 1710417603.0, 1], [1710417603.0, 1710417604.0, 1], [1710417604.0, 1710417605.0, 1]], [[1710504000.0, 1710504000.0, 1]]]', '{"failures": 0, "launches": []}', 22);
INSERT INTO pipelines VALUES ('flaky', 1710417600.0, 0, NULL, NULL, NULL, '[[], [[1710504000.0, 1710504000.0, 0]]]', '{"failures": 0, "launches": []}', 20);
INSERT INTO pipelines VALUES ('month', 1710417600.0, 0, 'by a person', NULL, NULL, '[[], [[1710417605.0, 1710417606.0, 1]]]', '{"failures": 0, "launches": []}', 17);
INSERT INTO pipelines VALUES ('old', 1710417600.0, 1, NULL, NULL, NULL, '[[], []]', '{"failures": 0, "launches": []}', 2);
CREATE INDEX pipelines_by_revision ON pipelines (revision);
CREATE TABLE ledger (
    subject TEXT NOT NULL,
    fact TEXT NOT NULL,
    scope TEXT NOT NULL,
    block BIGINT NOT NULL,
    bits TEXT NOT NULL,
    revision BIGINT NOT NULL,
    PRIMARY KEY (subject, fact, scope, block)
);
INSERT INTO ledger VALUES ('days', 'done', 'daily', 19, '1e800000000000000000000000000000000000000000000000000000000000000000000000000000000000', 22);
INSERT INTO ledger VALUES ('days', 'skipped', 'daily', 19, '400000000000000000000000000000000000000000000000000000000000000000000000000000000000', 3);
INSERT INTO ledger VALUES ('days', 'stale', 'daily', 19, '800000000000000000000000000000000000000000000000000000000000000000000000000000000000', 24);
INSERT INTO ledger VALUES ('days', 'tried', 'daily', 19, '1000000000000000000000000000000000000000000000000000000000000000000000000000000000000', 7);
INSERT INTO ledger VALUES ('days', 'unfinished', 'daily', 19, '1000000000000000000000000000000000000000000000000000000000000000000000000000000000000', 7);
INSERT INTO ledger VALUES ('flaky', 'unfinished', 'none', 0, '1', 20);
INSERT INTO ledger VALUES ('month', 'done', 'monthly main=2', 0, '4000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000', 15);
INSERT INTO ledger VALUES ('month', 'stale', 'monthly', 0, '4000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000', 22);
INSERT INTO ledger VALUES ('raw', 'arrived', 'daily', 19, '800000000000000000000000000000000000000000000000000000000000000000000000000000000000', 24);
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
INSERT INTO runs VALUES (1, 'days', 'daily', '19791', 'fill', 5, 1710417600.0, NULL, 'succeeded', 1, 0, 0, 'daily', 1710417600.0, 1710417600.0, 1710417601.0, 1710417601.0, NULL, NULL, 0, '', '{}', '', '', '', '', '', '', 0, 5);
INSERT INTO runs VALUES (2, 'days', 'daily', '19792', 'fill', 5, 1710417601.0, NULL, 'failed', 1, 0, 0, 'daily', 1710417601.0, 1710417601.0, 1710417602.0, 1710417602.0, NULL, NULL, 0, 'main for 2024-03-10: exit 1', '{}', '19792', '19792', '', '', '', '', 1, 7);
INSERT INTO runs VALUES (3, 'days', 'daily', '19793', 'fill', 5, 1710417602.0, NULL, 'succeeded', 1, 0, 0, 'daily', 1710417602.0, 1710417602.0, 1710417603.0, 1710417603.0, NULL, NULL, 0, '', '{}', '', '', '', '', '', '', 0, 9);
INSERT INTO runs VALUES (4, 'days', 'daily', '19794', 'fill', 5, 1710417603.0, NULL, 'succeeded', 1, 0, 0, 'daily', 1710417603.0, 1710417603.0, 1710417604.0, 1710417604.0, NULL, NULL, 0, '', '{}', '', '', '', '', '', '', 0, 11);
INSERT INTO runs VALUES (5, 'days', 'daily', '19795', 'fill', 5, 1710417604.0, NULL, 'succeeded', 1, 0, 0, 'daily', 1710417604.0, 1710417604.0, 1710417605.0, 1710417605.0, NULL, NULL, 0, '', '{}', '', '', '', '', '', '', 0, 13);
INSERT INTO runs VALUES (6, 'month', 'monthly', '650', 'sensor', 1, 1710417605.0, NULL, 'succeeded', 1, 0, 0, 'monthly main=2', 1710417605.0, 1710417605.0, 1710417606.0, 1710417606.0, NULL, NULL, 0, '', '{}', '', '', '', '', '', '', 0, 15);
INSERT INTO runs VALUES (7, 'flaky', 'none', '0', 'manual', 3, 1710504000.0, NULL, 'retrying', 1, 1, 0, 'none', 1710504000.0, 1710504000.0, 1710504000.0, NULL, 1710590400.0, NULL, 0, 'main: exit 1', '{}', '0', '0', '', '', '', '', 1, 20);
INSERT INTO runs VALUES (8, 'days', 'daily', '19796', 'schedule', 0, 1710504000.0, NULL, 'succeeded', 1, 0, 0, 'daily', 1710504000.0, 1710504000.0, 1710504000.0, 1710504000.0, NULL, NULL, 0, '', '{}', '', '', '', '', '', '', 0, 22);
INSERT INTO runs VALUES (9, 'days', 'daily', '19793', 'rebuild', 2, 1710504000.0, 1, 'running', 1, 0, 0, 'daily', 1710504000.0, 1710504000.0, 1710504000.0, NULL, NULL, 'sim', 0, '', '{}', '', '19793', '', '', '', '', 1, 26);
CREATE INDEX runs_by_revision ON runs (revision);
CREATE INDEX runs_by_pipeline ON runs (pipeline, id);
CREATE INDEX runs_open ON runs (id) WHERE is_open = 1;
CREATE TABLE claims (
    pipeline TEXT NOT NULL,
    key BIGINT NOT NULL,
    run BIGINT NOT NULL,
    PRIMARY KEY (pipeline, key)
);
INSERT INTO claims VALUES ('days', 19793, 9);
INSERT INTO claims VALUES ('flaky', 0, 7);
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
INSERT INTO steps VALUES (1, 1, 'main', 19791, 0, 1710417601.0, 1710417601.0, '');
INSERT INTO steps VALUES (2, 1, 'main', 19792, 0, 1710417602.0, 1710417602.0, 'exit 1');
INSERT INTO steps VALUES (3, 1, 'main', 19793, 0, 1710417603.0, 1710417603.0, '');
INSERT INTO steps VALUES (4, 1, 'main', 19794, 0, 1710417604.0, 1710417604.0, '');
INSERT INTO steps VALUES (5, 1, 'main', 19795, 0, 1710417605.0, 1710417605.0, '');
INSERT INTO steps VALUES (6, 1, 'main', 650, 0, 1710417606.0, 1710417606.0, '');
INSERT INTO steps VALUES (7, 1, 'main', 0, 0, 1710504000.0, 1710504000.0, 'exit 1');
INSERT INTO steps VALUES (8, 1, 'main', 19796, 0, 1710504000.0, 1710504000.0, '');
CREATE TABLE fires (
    pipeline TEXT NOT NULL,
    at BIGINT NOT NULL,
    run BIGINT,
    PRIMARY KEY (pipeline, at)
);
INSERT INTO fires VALUES ('days', 1710460800, 8);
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
INSERT INTO commits VALUES (1, 'days', 'orca#1', 1710417601.0, NULL, 'days', 1, 'main', 'daily', '19791', 1, '', NULL, NULL, 5);
INSERT INTO commits VALUES (2, 'days', 'orca#2', 1710417603.0, NULL, 'days', 3, 'main', 'daily', '19793', 1, '', NULL, NULL, 9);
INSERT INTO commits VALUES (3, 'days', 'orca#3', 1710417604.0, NULL, 'days', 4, 'main', 'daily', '19794', 1, '', NULL, NULL, 11);
INSERT INTO commits VALUES (4, 'days', 'orca#4', 1710417605.0, NULL, 'days', 5, 'main', 'daily', '19795', 1, '', NULL, NULL, 13);
INSERT INTO commits VALUES (5, 'month', 'orca#5', 1710417606.0, NULL, 'month', 6, 'main', 'monthly', '650', 1, '', NULL, NULL, 15);
INSERT INTO commits VALUES (6, 'days', 'orca#6', 1710504000.0, NULL, 'days', 8, 'main', 'daily', '19796', 1, '', NULL, NULL, 22);
INSERT INTO commits VALUES (7, 'raw', 's1', 1710504000.0, '2024-03-09', NULL, NULL, NULL, 'none', '', 1, '', NULL, NULL, 24);
CREATE INDEX commits_written ON commits (dataset, written_until) WHERE written_until IS NOT NULL;
CREATE INDEX commits_by_dataset ON commits (dataset, id);
CREATE INDEX commits_by_revision ON commits (revision);
CREATE INDEX commits_unseen ON commits (id) WHERE seen = 0;
CREATE TABLE snapshots (
    dataset TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    partitions TEXT NOT NULL,
    PRIMARY KEY (dataset, snapshot)
);
INSERT INTO snapshots VALUES ('raw', 's1', '2024-03-09');
CREATE TABLE sensed (
    commit_id BIGINT NOT NULL,
    pipeline TEXT NOT NULL,
    partitions TEXT NOT NULL,
    after_run BIGINT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (commit_id, pipeline)
);
INSERT INTO sensed VALUES (1, 'month', '2024-03', 1, '');
INSERT INTO sensed VALUES (2, 'month', '2024-03', 3, '');
INSERT INTO sensed VALUES (3, 'month', '2024-03', 4, '');
INSERT INTO sensed VALUES (4, 'month', '2024-03', 5, '');
INSERT INTO sensed VALUES (6, 'month', '2024-03', 8, '');
CREATE TABLE pending (
    pipeline TEXT NOT NULL,
    key BIGINT NOT NULL,
    since DOUBLE PRECISION,
    revision BIGINT NOT NULL,
    PRIMARY KEY (pipeline, key)
);
INSERT INTO pending VALUES ('month', 650, 1710504000.0, 22);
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
INSERT INTO rebuilds VALUES (1, 'raw', '2024-03-11', 1710504000.0, '[["days", 0, "daily", "19793", 9, "running", ""], ["month", 1, "monthly", "650", null, null, ""]]', 'running', NULL, 26);
CREATE INDEX rebuilds_by_revision ON rebuilds (revision);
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
CREATE TABLE actions (
    revision BIGINT PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    who TEXT NOT NULL,
    what TEXT NOT NULL
);
INSERT INTO actions VALUES (3, 1798269096.7522588, 'user 0 at vm', 'marked days 2024-03-08 as skipped');
INSERT INTO actions VALUES (17, 1798269096.7705324, 'user 0 at vm', 'paused month');
INSERT INTO actions VALUES (18, 1798269096.7712455, 'user 0 at vm', 'started run 7 of flaky');
INSERT INTO actions VALUES (24, 1798269096.776364, 'user 0 at vm', 'committed snapshot s1 of raw 2024-03-09');
INSERT INTO actions VALUES (25, 1798269096.7774007, 'user 0 at vm', 'started rebuild 1 of raw 2024-03-11');
