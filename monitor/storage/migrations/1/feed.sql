-- One row: how polling the source has gone. It is kept so that a restart, or `run --once`, knows how long it has been.
CREATE TABLE feed (state VARCHAR NOT NULL);
INSERT INTO feed VALUES ('{}');
