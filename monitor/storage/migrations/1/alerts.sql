-- Alerts and what follows from them. Records are JSON; the other columns are copies to search by.
CREATE TABLE alerts (
    id VARCHAR PRIMARY KEY,
    concern_key VARCHAR NOT NULL,
    pool VARCHAR NOT NULL,
    rater_id VARCHAR,
    level VARCHAR NOT NULL,
    state VARCHAR NOT NULL,
    record VARCHAR NOT NULL
);

CREATE TABLE holds (
    id VARCHAR PRIMARY KEY,
    pool VARCHAR NOT NULL,
    state VARCHAR NOT NULL,
    placed_at TIMESTAMP,
    record VARCHAR NOT NULL
);

CREATE TABLE retrainings (
    id VARCHAR PRIMARY KEY,
    pool VARCHAR NOT NULL,
    rater_id VARCHAR NOT NULL,
    pending BOOLEAN NOT NULL,
    record VARCHAR NOT NULL
);

CREATE SEQUENCE audit_numbers;
CREATE TABLE audit (
    number BIGINT DEFAULT nextval('audit_numbers'),
    pool VARCHAR NOT NULL,
    rater_id VARCHAR,
    alert_id VARCHAR,
    record VARCHAR NOT NULL
);

CREATE TABLE troubles (
    key VARCHAR PRIMARY KEY,
    record VARCHAR NOT NULL
);

CREATE TABLE digests (
    covered_until TIMESTAMP NOT NULL,
    latest_arrival BIGINT NOT NULL
);

-- The outbox. Deliveries on one channel with the same topic must arrive in order.
CREATE SEQUENCE delivery_numbers;
CREATE TABLE deliveries (
    number BIGINT DEFAULT nextval('delivery_numbers'),
    id VARCHAR NOT NULL,
    channel VARCHAR NOT NULL,
    topic VARCHAR,
    state VARCHAR NOT NULL DEFAULT 'waiting',
    attempts INTEGER NOT NULL DEFAULT 0,
    next_attempt_at TIMESTAMP,
    asked_to_wait BOOLEAN NOT NULL DEFAULT false,
    last_attempt_at TIMESTAMP,
    error VARCHAR,
    message VARCHAR NOT NULL
);
