-- A released migration is never edited: each archive keeps its checksum.
-- Text is kept as bytes, so that no character set or collation can change or refuse it.

CREATE TABLE IF NOT EXISTS archive (
    one BIGINT NOT NULL PRIMARY KEY,
    prefix {short} NOT NULL,
    next_id BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS positions (
    topic {short} NOT NULL,
    log_partition BIGINT NOT NULL,
    topic_id {short} NOT NULL,
    next_offset BIGINT NOT NULL,
    PRIMARY KEY (topic, log_partition)
);

-- What filters look at. The records are apart, so that a scan does not read them.
CREATE TABLE IF NOT EXISTS dead_letters (
    id {id} NOT NULL PRIMARY KEY,
    state BIGINT NOT NULL,
    resolved_at BIGINT NOT NULL,
    died_at BIGINT NOT NULL,
    topic {short} NOT NULL,
    log_partition BIGINT NOT NULL,
    log_offset BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    size BIGINT NOT NULL,
    origin {short} NOT NULL,
    origin_group {short} NOT NULL,
    cause {short} NOT NULL,
    exception {short} NOT NULL,
    business_id {short} NOT NULL,
    record_key {short} NOT NULL,
    lowercase_reason {long} NOT NULL,
    UNIQUE (topic, log_partition, log_offset, digest),
    -- These three are unique for their id alone. It is the one way to declare an index that all the databases share.
    UNIQUE (business_id, id),
    UNIQUE (record_key, id),
    UNIQUE (resolved_at, id)
);

CREATE TABLE IF NOT EXISTS records (
    id {id} NOT NULL PRIMARY KEY,
    record {long} NOT NULL
);

CREATE TABLE IF NOT EXISTS history (
    id BIGINT NOT NULL,
    step BIGINT NOT NULL,
    event {long} NOT NULL,
    PRIMARY KEY (id, step)
);
