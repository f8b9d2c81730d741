-- Version 1 of the store. docs/reference/annotate.md describes it.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- A null rank takes an item out of that queue, and leaves its labels.
CREATE TABLE items (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    rank INTEGER,
    practice_rank INTEGER,
    known TEXT,
    content TEXT NOT NULL
);
CREATE INDEX items_by_rank ON items (rank);
CREATE INDEX items_by_practice_rank ON items (practice_rank);

-- Each change gives the annotator a new token, and a write must quote the latest.
CREATE TABLE annotators (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    queue TEXT NOT NULL,
    token TEXT NOT NULL
);

-- One person's pass over one item.
CREATE TABLE sheets (
    id INTEGER PRIMARY KEY,
    item INTEGER NOT NULL REFERENCES items,
    annotator INTEGER NOT NULL REFERENCES annotators,
    queue TEXT NOT NULL CHECK (queue IN ('work', 'practice', 'disputes')),
    state TEXT NOT NULL CHECK (state IN ('open', 'feedback', 'done', 'skipped')),
    swapped INTEGER NOT NULL,
    touched REAL NOT NULL,
    outcome TEXT,
    UNIQUE (item, annotator, queue)
);
CREATE INDEX sheets_by_annotator ON sheets (annotator, queue);

CREATE TABLE labels (
    sheet INTEGER NOT NULL REFERENCES sheets,
    step INTEGER NOT NULL,
    rating INTEGER NOT NULL CHECK (rating IN (1, 0, -1)),
    note TEXT NOT NULL,
    carried_over INTEGER NOT NULL,
    PRIMARY KEY (sheet, step)
) WITHOUT ROWID;
