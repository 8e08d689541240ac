-- A feed is now one table. Its name is what it holds, and then the name of its batches.
CREATE TEMP TABLE feed_names AS
SELECT feed AS old, regexp_extract(feed, 'ratings|expert') || ' ' || arg_max(name, batch) AS new
FROM (SELECT feed, batch FROM rating_versions UNION SELECT feed, batch FROM rejected_rows)
JOIN batches ON batch = batches.number WHERE feed NOT NULL GROUP BY feed;
UPDATE rating_versions SET feed = new FROM feed_names WHERE feed = old;
UPDATE rejected_rows SET feed = new FROM feed_names WHERE feed = old;

-- What each followed table was like when it was last read, as JSON.
CREATE TABLE followed_tables (
    feed VARCHAR PRIMARY KEY,
    record VARCHAR NOT NULL
);
INSERT INTO followed_tables SELECT DISTINCT ON (new) new, '{"lineage": ' || bookmark || '}'
FROM bookmarks JOIN feed_names ON name = old WHERE source = 'followed files';

-- The versions whose rows have lately gone from a followed table, with nothing in their place.
CREATE TABLE lost_versions (
    feed VARCHAR NOT NULL,
    number BIGINT NOT NULL,
    lost_at TIMESTAMP NOT NULL
);

-- How far each source has been read.
ALTER TABLE bookmarks RENAME TO old_bookmarks;
CREATE TABLE bookmarks (
    source VARCHAR,
    name VARCHAR,
    bookmark VARCHAR NOT NULL,
    first_batch BIGINT NOT NULL, -- the batch that first came with this bookmark
    reading VARCHAR,             -- for a file, a digest of the settings under which it was read
    PRIMARY KEY (source, name)
);
-- No digest matches '', so the files in a drop folder are read once more.
INSERT INTO bookmarks
SELECT source, name, bookmark, coalesce(latest, 0), if(source = 'folder', '', NULL)
FROM old_bookmarks LEFT JOIN (SELECT name, max(number) AS latest FROM batches GROUP BY name) USING (name)
WHERE source != 'followed files';

DROP TABLE old_bookmarks;
DROP TABLE feed_names;
