-- What monitoring needs to carry on after a restart, and what it has concluded. Records are JSON.
CREATE TABLE pools (
    pool VARCHAR PRIMARY KEY,
    summary VARCHAR NOT NULL,
    refits INTEGER NOT NULL,
    model VARCHAR,
    history VARCHAR NOT NULL
);

CREATE TABLE raters (
    pool VARCHAR,
    rater_id VARCHAR,
    summary VARCHAR NOT NULL,
    fit VARCHAR,
    state VARCHAR NOT NULL,
    PRIMARY KEY (pool, rater_id)
);

CREATE TABLE rater_refits (
    pool VARCHAR NOT NULL,
    rater_id VARCHAR NOT NULL,
    fit_id VARCHAR NOT NULL,
    min_ess DOUBLE NOT NULL,
    trend VARCHAR NOT NULL
);

CREATE TABLE rescore_lists (
    pool VARCHAR,
    rater_id VARCHAR,
    detector VARCHAR,
    responses VARCHAR NOT NULL,
    PRIMARY KEY (pool, rater_id, detector)
);

-- One row: the last change to the ratings, and the last arrival, that monitoring has dealt with.
CREATE TABLE monitored AS SELECT 0::BIGINT AS change, -1::BIGINT AS arrival;
