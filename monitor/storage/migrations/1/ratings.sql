-- One row for each file, or each poll that brought something. Its number is also the change number.
CREATE TABLE batches (
    number BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    taken_at TIMESTAMP NOT NULL,
    accepted BIGINT NOT NULL,
    rejected BIGINT NOT NULL
);

-- Every value that a rating has had. Text that is absent is ''.
CREATE TABLE rating_versions (
    pool VARCHAR NOT NULL,
    response_id VARCHAR NOT NULL,
    rater_id VARCHAR NOT NULL,
    read_id VARCHAR NOT NULL,
    domain VARCHAR NOT NULL,
    score DOUBLE,
    condition_code VARCHAR NOT NULL,
    "group" VARCHAR NOT NULL,
    team VARCHAR NOT NULL,
    rated_at TIMESTAMP,
    is_criterion BOOLEAN NOT NULL,
    is_independent BOOLEAN NOT NULL,
    is_void BOOLEAN NOT NULL,
    number BIGINT NOT NULL,        -- rises with each version taken in
    arrival BIGINT NOT NULL,       -- the number of the rating's first version
    batch BIGINT NOT NULL,
    change BIGINT NOT NULL,        -- the batch that last changed what this rating says
    is_current BOOLEAN NOT NULL,   -- true of one version of each rating
    is_withdrawn BOOLEAN NOT NULL, -- its row has left the table that it came from
    feed VARCHAR,                  -- that table, while it is followed
    origin UBIGINT                 -- and a hash of the row there
);

-- Groups that came apart from the ratings.
CREATE TABLE response_groups (
    response_id VARCHAR NOT NULL,
    "group" VARCHAR NOT NULL
);

CREATE VIEW rating_states AS
SELECT version.* REPLACE (coalesce(nullif(version."group", ''), listed."group", '') AS "group")
FROM rating_versions AS version LEFT JOIN response_groups AS listed USING (response_id)
WHERE is_current;

-- The ratings as they stand. A condition code has no score.
CREATE VIEW ratings AS
SELECT pool, response_id, rater_id, read_id, domain, score, condition_code, "group", team, rated_at,
    is_criterion, is_independent, arrival
FROM rating_states WHERE NOT (is_void OR is_withdrawn);

-- Scores that could not be taken, with each field as the text that was found.
CREATE SEQUENCE rejected_ids;
CREATE TABLE rejected_rows (
    id BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    row BIGINT NOT NULL,
    reason VARCHAR NOT NULL,
    feed VARCHAR,
    origin UBIGINT,
    response_id VARCHAR,
    rater_id VARCHAR,
    score VARCHAR,
    domain VARCHAR,
    "group" VARCHAR,
    rated_at VARCHAR,
    is_criterion VARCHAR,
    pool VARCHAR,
    team VARCHAR,
    read_id VARCHAR,
    read_type VARCHAR,
    is_void VARCHAR,
    condition_code VARCHAR
);

-- How far each source has been read.
CREATE TABLE bookmarks (
    source VARCHAR,
    name VARCHAR,
    bookmark VARCHAR NOT NULL,
    PRIMARY KEY (source, name)
);
