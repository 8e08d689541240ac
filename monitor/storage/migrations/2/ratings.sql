DROP VIEW ratings;
DROP VIEW rating_states;
ALTER TABLE rating_versions RENAME TO old_versions;
ALTER TABLE response_groups RENAME TO old_groups;

-- Every value that a rating has had. Text that is absent is ''. A map holds only what is known, in order of its keys.
CREATE TABLE rating_versions (
    pool VARCHAR NOT NULL,
    response_id VARCHAR NOT NULL,
    rater_id VARCHAR NOT NULL,
    read_id VARCHAR NOT NULL,
    domain VARCHAR NOT NULL,
    score DOUBLE,
    condition_code VARCHAR NOT NULL,
    groups MAP(VARCHAR, VARCHAR) NOT NULL,    -- the writer's group, by attribute
    predictors MAP(VARCHAR, DOUBLE) NOT NULL DEFAULT MAP {},
    candidate_id VARCHAR NOT NULL DEFAULT '',
    team VARCHAR NOT NULL,
    rated_at TIMESTAMP,
    seconds DOUBLE,
    read_type VARCHAR NOT NULL,
    read_reason VARCHAR NOT NULL DEFAULT '',
    is_criterion BOOLEAN NOT NULL,
    is_automated BOOLEAN NOT NULL DEFAULT false,
    is_independent BOOLEAN NOT NULL,
    is_void BOOLEAN NOT NULL,
    number BIGINT NOT NULL,                   -- rises with each version taken in
    arrival BIGINT NOT NULL,                  -- the number of the rating's first version
    batch BIGINT NOT NULL,
    first_batch BIGINT NOT NULL,              -- the batch of the rating's first version
    change BIGINT NOT NULL,                   -- the batch that last changed what this rating says
    is_current BOOLEAN NOT NULL,              -- true of one version of each rating
    is_withdrawn BOOLEAN NOT NULL,            -- its row has left the table that it came from
    feed VARCHAR,                             -- that table, while it is followed
    origin UBIGINT,                           -- and a hash of the row there
    is_partial BOOLEAN NOT NULL DEFAULT false -- stored in format 1, which left some of the row's fields out
);

-- Changing the origins has a followed table read once more, which fills in the fields that were left out.
INSERT INTO rating_versions BY NAME
SELECT * EXCLUDE ("group") REPLACE (if(origin IS NULL, NULL, hash(origin)) AS origin),
    if("group" = '', MAP {}, MAP {'group': "group"}) AS groups,
    if(NOT is_independent AND read_id IN ('back_read', 'resolution', 'practice'), read_id, '') AS read_type,
    min(batch) OVER (PARTITION BY pool, response_id, rater_id, read_id, domain) AS first_batch,
    true AS is_partial
FROM old_versions ORDER BY number;

-- Groups that came apart from the ratings.
CREATE TABLE response_groups (
    response_id VARCHAR NOT NULL,
    groups MAP(VARCHAR, VARCHAR) NOT NULL
);
INSERT INTO response_groups SELECT response_id, MAP {'group': "group"} FROM old_groups;

DROP TABLE old_versions;
DROP TABLE old_groups;

-- A group on the rating's own row comes before one that is listed.
CREATE VIEW grouped_versions AS
SELECT version.* REPLACE (
    if(listed.response_id IS NULL, version.groups, map_concat(listed.groups, version.groups)) AS groups
) FROM rating_versions AS version LEFT JOIN response_groups AS listed USING (response_id);

CREATE VIEW rating_states AS FROM grouped_versions WHERE is_current;

-- The ratings as they stand. A condition code has no score.
CREATE VIEW ratings AS
SELECT pool, response_id, rater_id, read_id, domain, score, condition_code, coalesce(groups['group'], '') AS "group",
    team, rated_at, is_criterion, is_independent, arrival, groups, predictors, candidate_id, seconds, read_type,
    read_reason, is_automated, first_batch AS batch
FROM rating_states WHERE NOT (is_void OR is_withdrawn);

ALTER TABLE rejected_rows ADD COLUMN is_automated VARCHAR DEFAULT '';
ALTER TABLE rejected_rows ADD COLUMN read_reason VARCHAR DEFAULT '';
ALTER TABLE rejected_rows ADD COLUMN seconds VARCHAR DEFAULT '';
ALTER TABLE rejected_rows ADD COLUMN candidate_id VARCHAR DEFAULT '';
ALTER TABLE rejected_rows ADD COLUMN named VARCHAR DEFAULT '{}'; -- the group_NAME and predictor_NAME cells, as JSON

-- The spelling of each pool, domain, team and group, and each order of day and month that dates have shown.
CREATE TABLE conventions (
    field VARCHAR NOT NULL,
    value VARCHAR NOT NULL
);
INSERT INTO conventions
SELECT DISTINCT field, value
FROM (UNPIVOT (SELECT DISTINCT pool, domain, team, "group" FROM ratings) ON COLUMNS(*) INTO NAME field VALUE value);
