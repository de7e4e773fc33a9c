-- Times are Unix milliseconds. JSON is kept as bytes, since jsonb rewrites numbers.

-- topic groups the records of one task.
CREATE TABLE chain (
    seq    INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    topic  INTEGER NOT NULL,
    hash   BLOB NOT NULL,
    record BLOB NOT NULL
);

-- An index of the chain by topic, as far as the one row of timeline_end says.
CREATE TABLE timeline (
    topic INTEGER NOT NULL,
    seq   INTEGER NOT NULL,
    PRIMARY KEY (topic, seq)
) WITHOUT ROWID;
CREATE TABLE timeline_end (seq INTEGER NOT NULL);
INSERT INTO timeline_end VALUES (0);

CREATE TABLE secrets (
    name  TEXT PRIMARY KEY,
    value BLOB NOT NULL
);

-- seq and changed are the places in the chain of a thread's first and latest records.
-- expires_at is set while it is open, and spendable_until while its token is unspent.
CREATE TABLE threads (
    seq             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    agent           TEXT NOT NULL,
    task            TEXT NOT NULL,
    status          TEXT NOT NULL,
    changed         INTEGER NOT NULL,
    expires_at      INTEGER,
    spendable_until INTEGER,
    state           BLOB NOT NULL
);
CREATE INDEX threads_by_agent ON threads (agent, seq);
CREATE INDEX threads_by_task ON threads (agent, task, seq);
CREATE INDEX threads_by_agent_status ON threads (agent, status, seq);
CREATE INDEX threads_by_status ON threads (status, seq);
CREATE INDEX threads_by_change ON threads (changed);
CREATE INDEX threads_by_expiry ON threads (expires_at) WHERE expires_at IS NOT NULL;

-- The states that revisions have replaced.
CREATE TABLE revisions (
    thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    number INTEGER NOT NULL,
    state  BLOB NOT NULL,
    PRIMARY KEY (thread, number)
);

-- The first answer to each request that had an idempotency key.
CREATE TABLE answers (
    request  BLOB PRIMARY KEY,
    digest   BLOB NOT NULL,
    seq      INTEGER NOT NULL,
    decision BLOB NOT NULL
);
CREATE INDEX answers_by_seq ON answers (seq);

-- seq is the record that let the call run.
CREATE TABLE outcomes (
    seq     INTEGER PRIMARY KEY,
    outcome TEXT NOT NULL
);

-- Amounts are exact fractions, as text. A bucket's total is the sum of its uses.
CREATE TABLE limit_totals (
    bucket BLOB PRIMARY KEY,
    total  TEXT NOT NULL
);
CREATE TABLE limit_uses (
    seq        INTEGER NOT NULL,
    bucket     BLOB NOT NULL,
    amount     TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (seq, bucket)
);
CREATE INDEX limit_uses_by_expiry ON limit_uses (expires_at);

CREATE TABLE outbox (
    id         TEXT PRIMARY KEY,
    agent      TEXT NOT NULL,
    body       BLOB NOT NULL,
    attempts   INTEGER NOT NULL,
    due_at     INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE INDEX outbox_by_agent ON outbox (agent, due_at);
