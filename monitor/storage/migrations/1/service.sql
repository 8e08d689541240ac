-- One row: what a restart, or the next `run --once`, needs to know of the last.
CREATE TABLE service (
    feed VARCHAR NOT NULL,     -- how polling has gone, as JSON
    caught_up VARCHAR NOT NULL -- a digest of the ratings, probations and settings that have been judged in full
);
INSERT INTO service VALUES ('{}', '');
