-- What monitoring needs to carry on after a restart, and what it has concluded. Records are JSON.
CREATE TABLE pools (
    pool VARCHAR PRIMARY KEY,
    summary VARCHAR NOT NULL,
    refits INTEGER NOT NULL,
    state BLOB NOT NULL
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
