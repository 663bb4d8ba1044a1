-- Format 1. docs/history-file.md explains each column. Times are RFC 3339 in UTC, so they sort as text.
CREATE TABLE machines (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE) STRICT;
CREATE TABLE software (id INTEGER PRIMARY KEY, json TEXT NOT NULL UNIQUE) STRICT;
CREATE TABLE results (
  id INTEGER PRIMARY KEY,
  host TEXT NOT NULL,
  started TEXT NOT NULL,
  label TEXT,
  simulated INTEGER NOT NULL,
  machine_id INTEGER NOT NULL REFERENCES machines,
  software_id INTEGER NOT NULL REFERENCES software
) STRICT;
CREATE INDEX results_of_a_host ON results (host, started);
CREATE TABLE cases (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  path TEXT NOT NULL,
  json TEXT NOT NULL,
  UNIQUE (name, json)
) STRICT;
CREATE TABLE transfers (
  id INTEGER PRIMARY KEY,
  case_id INTEGER NOT NULL REFERENCES cases,
  position INTEGER NOT NULL,
  name TEXT NOT NULL,
  unit TEXT NOT NULL,
  UNIQUE (case_id, position)
) STRICT;
CREATE TABLE figures (
  result_id INTEGER NOT NULL REFERENCES results,
  transfer_id INTEGER NOT NULL REFERENCES transfers,
  attempt INTEGER NOT NULL,
  median REAL NOT NULL CHECK (median > 0),
  fast REAL NOT NULL CHECK (fast > 0),
  PRIMARY KEY (result_id, transfer_id, attempt)
) STRICT, WITHOUT ROWID;
CREATE TABLE acceptances (id INTEGER PRIMARY KEY, accepted TEXT NOT NULL, subject TEXT NOT NULL, reason TEXT NOT NULL) STRICT;
CREATE TABLE accepted_drops (
  acceptance_id INTEGER NOT NULL REFERENCES acceptances,
  host TEXT NOT NULL,
  transfer_id INTEGER NOT NULL REFERENCES transfers,
  earliest TEXT NOT NULL,
  latest TEXT NOT NULL,
  share REAL NOT NULL CHECK (share BETWEEN 0 AND 1)
) STRICT;
CREATE INDEX accepted_drops_of_a_host ON accepted_drops (host);
CREATE TABLE accepted_cases (
  acceptance_id INTEGER NOT NULL REFERENCES acceptances,
  result_id INTEGER NOT NULL REFERENCES results,
  case_id INTEGER NOT NULL REFERENCES cases
) STRICT;
CREATE INDEX accepted_cases_of_a_result ON accepted_cases (result_id);
