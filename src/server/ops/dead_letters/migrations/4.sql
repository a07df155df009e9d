-- A released migration is never edited.

-- Who has seen a letter without its mask. These are apart from the history, because they change nothing.
CREATE TABLE IF NOT EXISTS retry_reveals (
    id BIGINT NOT NULL,
    step BIGINT NOT NULL,
    reveal {long} NOT NULL,
    PRIMARY KEY (id, step)
);
