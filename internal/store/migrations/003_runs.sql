-- A row outlives its run's data, so that an id never runs twice. Only the owner may move a
-- run on, and only while ended is 0. Anyone may take it from due_at: the end of the owner's
-- lease, or the time to try again. A call to a workflow's tool joins it until repeats_until.
CREATE TABLE runs (
    id            TEXT PRIMARY KEY,
    agent         TEXT NOT NULL,
    created_at    INTEGER NOT NULL,
    status        TEXT NOT NULL,
    ended         INTEGER NOT NULL,
    owner         TEXT NOT NULL,
    due_at        INTEGER,
    fingerprint   BLOB NOT NULL,
    repeats_until INTEGER NOT NULL,
    expires_at    INTEGER,
    summary       BLOB NOT NULL
);
CREATE INDEX runs_by_age ON runs (created_at, id);
CREATE INDEX runs_due ON runs (agent, due_at) WHERE ended = 0;
CREATE INDEX runs_by_fingerprint ON runs (fingerprint, repeats_until);
CREATE INDEX runs_by_expiry ON runs (expires_at) WHERE expires_at IS NOT NULL;

-- The plan, the input and what the run may reach. It is deleted at the run's expires_at.
CREATE TABLE run_data (
    run    TEXT PRIMARY KEY REFERENCES runs,
    terms  BLOB NOT NULL,
    output BLOB
);

-- What became of each item of each step. One that waits for a person or another run names
-- the call that it waits on, and that call's thread if the call is its own.
CREATE TABLE run_items (
    run      TEXT NOT NULL REFERENCES run_data ON DELETE CASCADE,
    step     TEXT NOT NULL,
    item     INTEGER NOT NULL,
    agent    TEXT NOT NULL,
    status   TEXT NOT NULL,
    waits_on TEXT,
    thread   TEXT,
    state    BLOB NOT NULL,
    result   BLOB,
    PRIMARY KEY (run, step, item)
);
CREATE INDEX run_items_waiting ON run_items (agent, run, step, item) WHERE waits_on IS NOT NULL;
CREATE INDEX run_items_by_call ON run_items (waits_on) WHERE waits_on IS NOT NULL;
CREATE INDEX run_items_by_thread ON run_items (thread) WHERE thread IS NOT NULL;

-- The guard's records of runs' calls. One that has a once is kept for good.
CREATE TABLE run_calls (
    id    TEXT PRIMARY KEY,
    run   TEXT NOT NULL REFERENCES runs,
    once  BLOB,
    state BLOB NOT NULL
);
CREATE INDEX run_calls_by_run ON run_calls (run);
CREATE UNIQUE INDEX run_calls_by_once ON run_calls (once) WHERE once IS NOT NULL;
