PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO facts VALUES('model','Xenova/all-MiniLM-L6-v2:256');
INSERT INTO facts VALUES('collection','0568df3cb0738aee');
INSERT INTO facts VALUES('round','2454da96c161cfe4');
CREATE TABLE files (path TEXT PRIMARY KEY, version TEXT NOT NULL, digest TEXT);
INSERT INTO files VALUES('notes.md','9980551:33:1798515226694925398','26e27e5128460fbaf5405bcdcce3aa8e05e609d11b2a107b63fdb45ad5398119');
CREATE TABLE passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    place TEXT NOT NULL,
    text TEXT NOT NULL
);
INSERT INTO passages VALUES(1,'notes.md','{"line": 1}','Synthetic. The enzyme is stable.');
PRAGMA writable_schema=ON;
INSERT INTO sqlite_schema(type,name,tbl_name,rootpage,sql)VALUES('table','words','words',0,'CREATE VIRTUAL TABLE words
    USING fts5(text, tokenize = ''porter unicode61 remove_diacritics 2'')');
CREATE TABLE IF NOT EXISTS 'words_data'(id INTEGER PRIMARY KEY, block BLOB);
INSERT INTO words_data VALUES(1,X'0105');
INSERT INTO words_data VALUES(10,X'000000000101010001010101');
INSERT INTO words_data VALUES(137438953473,X'000000320630656e7a796d010204010269730102050105737461626c0102060206796e746865740102020103746865010203040a070a0b');
CREATE TABLE IF NOT EXISTS 'words_idx'(segid, term, pgno, PRIMARY KEY(segid, term)) WITHOUT ROWID;
INSERT INTO words_idx VALUES(1,X'',2);
CREATE TABLE IF NOT EXISTS 'words_content'(id INTEGER PRIMARY KEY, c0);
INSERT INTO words_content VALUES(1,'synthetic. the enzyme is stable. ');
CREATE TABLE IF NOT EXISTS 'words_docsize'(id INTEGER PRIMARY KEY, sz BLOB);
INSERT INTO words_docsize VALUES(1,X'05');
CREATE TABLE IF NOT EXISTS 'words_config'(k PRIMARY KEY, v) WITHOUT ROWID;
INSERT INTO words_config VALUES('version',4);
CREATE TABLE pending (
    passage INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE
);
INSERT INTO pending VALUES(1);
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    passage INTEGER NOT NULL REFERENCES passages ON DELETE CASCADE,
    start INTEGER NOT NULL,
    vector BLOB NOT NULL
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('passages',1);
CREATE INDEX passages_by_path ON passages (path);
CREATE TRIGGER forget_words AFTER DELETE ON passages
    BEGIN DELETE FROM words WHERE rowid = old.id; END;
CREATE INDEX vectors_by_passage ON vectors (passage);
PRAGMA writable_schema=OFF;
COMMIT;
PRAGMA journal_mode = wal;
PRAGMA user_version = 1;
