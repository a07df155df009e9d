-- A released migration is never edited.
-- These names have a prefix, because the database may have gained another program's tables since the first migration.

CREATE TABLE IF NOT EXISTS retry_archive (
    one BIGINT NOT NULL PRIMARY KEY,
    archive_id {short} NOT NULL,
    next_redrive BIGINT NOT NULL
);

-- A row for each preview. One that is confirmed as a redrive gets an id and a job.
CREATE TABLE IF NOT EXISTS retry_selections (
    selection BIGINT NOT NULL PRIMARY KEY,
    redrive BIGINT NOT NULL,
    active BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    job {long} NOT NULL,
    options {long} NOT NULL,
    UNIQUE (redrive, selection)
);

-- The letters of each that are not done with, and how long the history of each was at the preview.
CREATE TABLE IF NOT EXISTS retry_selected (
    selection BIGINT NOT NULL,
    id BIGINT NOT NULL,
    steps BIGINT NOT NULL,
    status BIGINT NOT NULL,
    PRIMARY KEY (selection, status, id)
);

-- The mark of each letter that died after a redrive.
CREATE TABLE IF NOT EXISTS retry_links (
    id {id} NOT NULL PRIMARY KEY,
    archive_id {short} NOT NULL,
    redrive BIGINT NOT NULL,
    earlier BIGINT NOT NULL,
    UNIQUE (redrive, id),
    UNIQUE (earlier, id)
);
