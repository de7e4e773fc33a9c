-- The calls that a guard is seeing through the gate. state is the whole call, and its answer.
-- An identical call gets this one's answer until repeats_until. Whoever has the lease may move it on.
CREATE TABLE calls (
    id            TEXT PRIMARY KEY,
    agent         TEXT NOT NULL,
    fingerprint   BLOB NOT NULL,
    thread        TEXT,
    held          INTEGER NOT NULL,
    repeats_until INTEGER NOT NULL,
    leased_until  INTEGER NOT NULL,
    holder        TEXT NOT NULL,
    expires_at    INTEGER NOT NULL,
    state         BLOB NOT NULL
);
CREATE INDEX calls_by_fingerprint ON calls (fingerprint, repeats_until);
CREATE INDEX calls_by_thread ON calls (thread) WHERE thread IS NOT NULL;
CREATE INDEX calls_held ON calls (agent, id) WHERE held = 1;
CREATE INDEX calls_by_expiry ON calls (expires_at);

CREATE INDEX threads_spendable ON threads (spendable_until) WHERE spendable_until IS NOT NULL;

-- What the inbox lists, counts and searches, derived from the threads as far as filed_end says.
CREATE TABLE filed (
    seq    INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    agent  TEXT NOT NULL,
    tool   TEXT NOT NULL,
    folder TEXT NOT NULL
);
CREATE INDEX filed_by_folder ON filed (folder, seq);
CREATE INDEX filed_by_kind ON filed (folder, agent, tool, seq);
CREATE TABLE filed_end (changed INTEGER NOT NULL);
INSERT INTO filed_end VALUES (0);
CREATE TABLE filed_counts (
    folder TEXT NOT NULL,
    agent  TEXT NOT NULL,
    tool   TEXT NOT NULL,
    n      INTEGER NOT NULL,
    PRIMARY KEY (folder, agent, tool)
) WITHOUT ROWID;
CREATE TABLE filed_words (
    word TEXT NOT NULL,
    seq  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    PRIMARY KEY (word, seq)
) WITHOUT ROWID;
CREATE INDEX filed_words_by_thread ON filed_words (seq);

-- How many threads ended on a day (since 1970, in UTC) in one way, after a wait of one class.
CREATE TABLE filed_days (
    day    INTEGER NOT NULL,
    agent  TEXT NOT NULL,
    tool   TEXT NOT NULL,
    ending TEXT NOT NULL,
    wait   INTEGER NOT NULL,
    n      INTEGER NOT NULL,
    PRIMARY KEY (day, agent, tool, ending, wait)
) WITHOUT ROWID;

-- Reviewers' sessions and one-time links, by the hash of their secret.
CREATE TABLE sessions (
    hash       BLOB PRIMARY KEY,
    reviewer   TEXT NOT NULL,
    proof      BLOB NOT NULL,
    once       INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
