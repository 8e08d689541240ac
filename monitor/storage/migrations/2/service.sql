ALTER TABLE troubles RENAME TO alarms;
