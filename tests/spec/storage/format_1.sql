-- A file that kperf-lua 0.1.0 saved, as sqlite3's .dump gives it, with its host's name and its
-- programs' folder replaced. Every later release must read it: never make it anew.
PRAGMA application_id = 1802529909;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE kperf_info(name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO kperf_info VALUES('arch','x86_64');
INSERT INTO kperf_info VALUES('cpu','example');
INSERT INTO kperf_info VALUES('cpus',2);
INSERT INTO kperf_info VALUES('hostname','example');
INSERT INTO kperf_info VALUES('kernel','6.1.0');
INSERT INTO kperf_info VALUES('memory',25273536512);
INSERT INTO kperf_info VALUES('wall_offset',1798219120862062336);
INSERT INTO kperf_info VALUES('writer','kperf-lua 0.1.0');
CREATE TABLE kperf_source(
  id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, rows INTEGER NOT NULL, ordered INTEGER NOT NULL,
  counted INTEGER);
INSERT INTO kperf_source VALUES(1,'count',2,1,NULL);
INSERT INTO kperf_source VALUES(2,'sample',4,1,NULL);
INSERT INTO kperf_source VALUES(3,'values',3,1,NULL);
CREATE TABLE kperf_stat(source INTEGER, name TEXT, value, PRIMARY KEY (source, name)) WITHOUT ROWID;
INSERT INTO kperf_stat VALUES(1,'backend','perf');
INSERT INTO kperf_stat VALUES(1,'lost',0);
INSERT INTO kperf_stat VALUES(1,'merged',0);
INSERT INTO kperf_stat VALUES(1,'multiplexed',0);
INSERT INTO kperf_stat VALUES(1,'skipped',3);
INSERT INTO kperf_stat VALUES(1,'source','count');
INSERT INTO kperf_stat VALUES(1,'uncertain',0);
INSERT INTO kperf_stat VALUES(1,'unscheduled',0);
INSERT INTO kperf_stat VALUES(2,'discarded',0);
INSERT INTO kperf_stat VALUES(2,'event','page-faults');
INSERT INTO kperf_stat VALUES(2,'lost',0);
INSERT INTO kperf_stat VALUES(2,'lost_mappings',0);
INSERT INTO kperf_stat VALUES(2,'lost_to_memory',0);
INSERT INTO kperf_stat VALUES(2,'source','sample');
INSERT INTO kperf_stat VALUES(2,'stack','dwarf');
INSERT INTO kperf_stat VALUES(2,'throttled',0);
INSERT INTO kperf_stat VALUES(2,'truncated',2);
INSERT INTO kperf_stat VALUES(2,'truncated_deep',0);
INSERT INTO kperf_stat VALUES(2,'truncated_unreadable',2);
CREATE TABLE kperf_column(
  source INTEGER, position INTEGER, name TEXT NOT NULL, type TEXT NOT NULL, unit TEXT,
  slot INTEGER NOT NULL, hidden INTEGER NOT NULL, aggregate TEXT, metric TEXT, formula TEXT, input_of TEXT,
  PRIMARY KEY (source, position)) WITHOUT ROWID;
INSERT INTO kperf_column VALUES(1,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(1,2,'dur','int64','ns',2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(1,3,'coverage','double',NULL,3,0,'min',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(1,4,'page-faults','double',NULL,4,0,'sum',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(1,5,'page_fault_rate','double','per second',5,0,NULL,'page_fault_rate','[2] / ([1] / 1e9)',NULL);
INSERT INTO kperf_column VALUES(1,6,'dur','int64','ns',2,1,NULL,NULL,NULL,'page_fault_rate');
INSERT INTO kperf_column VALUES(1,7,'page-faults','double',NULL,4,1,'sum',NULL,NULL,'page_fault_rate');
INSERT INTO kperf_column VALUES(2,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,2,'cpu','int32',NULL,2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,3,'pid','int32',NULL,3,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,4,'tid','int32',NULL,4,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,5,'comm','text',NULL,5,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,6,'event','text',NULL,6,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,7,'period','int64',NULL,7,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,8,'ip','code',NULL,8,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,9,'stack','stack',NULL,9,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,10,'addr','data',NULL,10,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,1,'flag','boolean',NULL,1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,2,'whole','int64',NULL,2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,3,'real','double',NULL,3,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,4,'address','address',NULL,4,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,5,'text','text',NULL,5,0,NULL,NULL,NULL,NULL);
CREATE TABLE kperf_text(id INTEGER PRIMARY KEY, text TEXT NOT NULL, bytes BLOB);
INSERT INTO kperf_text VALUES(1,'call_shapes',NULL);
INSERT INTO kperf_text VALUES(2,'page-faults',NULL);
INSERT INTO kperf_text VALUES(3,'/opt/demo/call_shapes',NULL);
INSERT INTO kperf_text VALUES(4,'767092019f031ba6520cf8b3310ce8edfa7d6053',NULL);
INSERT INTO kperf_text VALUES(5,'leaf',NULL);
INSERT INTO kperf_text VALUES(6,'touch',NULL);
INSERT INTO kperf_text VALUES(7,'./tests/workloads/call_shapes.c',NULL);
INSERT INTO kperf_text VALUES(8,'_start',NULL);
INSERT INTO kperf_text VALUES(9,'/usr/lib/x86_64-linux-gnu/libc.so.6',NULL);
INSERT INTO kperf_text VALUES(10,'f87f3a7b85ecfce76226e7540bdc6dff59f799d7',NULL);
INSERT INTO kperf_text VALUES(11,'libc.so.6',NULL);
INSERT INTO kperf_text VALUES(12,'__libc_start_main',NULL);
INSERT INTO kperf_text VALUES(13,'./csu/../csu/libc-start.c',NULL);
INSERT INTO kperf_text VALUES(14,'__libc_start_call_main',NULL);
INSERT INTO kperf_text VALUES(15,'./csu/../sysdeps/nptl/libc_start_call_main.h',NULL);
INSERT INTO kperf_text VALUES(16,'main',NULL);
INSERT INTO kperf_text VALUES(17,'recurse',NULL);
INSERT INTO kperf_text VALUES(18,'[anon]',NULL);
INSERT INTO kperf_text VALUES(19,'anonymous',NULL);
INSERT INTO kperf_text VALUES(20,'touch_pages',NULL);
INSERT INTO kperf_text VALUES(21,'/opt/demo/touch_pages',NULL);
INSERT INTO kperf_text VALUES(22,'4a27ec48f19f45b1733e0a986c4d54cc7ad20e8a',NULL);
INSERT INTO kperf_text VALUES(23,'./tests/workloads/touch_pages.c',NULL);
INSERT INTO kperf_text VALUES(24,'pages',NULL);
INSERT INTO kperf_text VALUES(25,'cut\xe2\x82',X'637574e282');
INSERT INTO kperf_text VALUES(26,'',NULL);
CREATE TABLE kperf_module(id INTEGER PRIMARY KEY, path INTEGER, build_id INTEGER);
INSERT INTO kperf_module VALUES(1,3,4);
INSERT INTO kperf_module VALUES(2,9,10);
INSERT INTO kperf_module VALUES(3,18,NULL);
INSERT INTO kperf_module VALUES(4,21,22);
CREATE TABLE kperf_place(
  id INTEGER PRIMARY KEY, module INTEGER, bias INTEGER, kernel INTEGER, follows_call INTEGER,
  truncated INTEGER);
INSERT INTO kperf_place VALUES(1,1,94243875315712,0,0,0);
INSERT INTO kperf_place VALUES(2,1,94243875315712,0,1,0);
INSERT INTO kperf_place VALUES(3,2,139680895549440,0,1,0);
INSERT INTO kperf_place VALUES(4,3,0,0,0,0);
INSERT INTO kperf_place VALUES(5,4,94272875266048,0,0,0);
INSERT INTO kperf_place VALUES(6,4,94272875266048,0,1,0);
INSERT INTO kperf_place VALUES(7,2,139768023457792,0,1,0);
INSERT INTO kperf_place VALUES(8,4,94272875331584,0,0,0);
CREATE TABLE kperf_code(
  id INTEGER PRIMARY KEY, place INTEGER, ip INTEGER, vaddr INTEGER, module INTEGER, func INTEGER,
  has_symbol INTEGER);
INSERT INTO kperf_code VALUES(1,1,94243875320172,4460,1,5,1);
INSERT INTO kperf_code VALUES(2,2,94243875319953,4241,1,8,1);
INSERT INTO kperf_code VALUES(3,3,139680895709957,160517,11,12,1);
INSERT INTO kperf_code VALUES(4,3,139680895709770,160330,11,14,1);
INSERT INTO kperf_code VALUES(5,2,94243875320408,4696,1,16,1);
INSERT INTO kperf_code VALUES(6,2,94243875320208,4496,1,17,1);
INSERT INTO kperf_code VALUES(7,2,94243875320218,4506,1,17,1);
INSERT INTO kperf_code VALUES(8,5,94272875270511,4463,20,6,1);
INSERT INTO kperf_code VALUES(9,6,94272875270289,4241,20,8,1);
INSERT INTO kperf_code VALUES(10,7,139768023618309,160517,11,12,1);
INSERT INTO kperf_code VALUES(11,7,139768023618122,160330,11,14,1);
INSERT INTO kperf_code VALUES(12,6,94272875270603,4555,20,16,1);
CREATE TABLE kperf_frame(
  code INTEGER, depth INTEGER, func INTEGER, file INTEGER, line INTEGER,
  PRIMARY KEY (code, depth)) WITHOUT ROWID;
INSERT INTO kperf_frame VALUES(1,0,6,7,21);
INSERT INTO kperf_frame VALUES(1,1,5,7,26);
INSERT INTO kperf_frame VALUES(2,0,8,NULL,NULL);
INSERT INTO kperf_frame VALUES(3,0,12,13,360);
INSERT INTO kperf_frame VALUES(4,0,14,15,58);
INSERT INTO kperf_frame VALUES(5,0,16,7,58);
INSERT INTO kperf_frame VALUES(6,0,17,7,33);
INSERT INTO kperf_frame VALUES(7,0,17,7,35);
INSERT INTO kperf_frame VALUES(8,0,6,23,11);
INSERT INTO kperf_frame VALUES(9,0,8,NULL,NULL);
INSERT INTO kperf_frame VALUES(10,0,12,13,360);
INSERT INTO kperf_frame VALUES(11,0,14,15,58);
INSERT INTO kperf_frame VALUES(12,0,16,23,22);
CREATE TABLE kperf_stack(id INTEGER PRIMARY KEY, caller INTEGER, code INTEGER);
INSERT INTO kperf_stack VALUES(1,0,2);
INSERT INTO kperf_stack VALUES(2,1,3);
INSERT INTO kperf_stack VALUES(3,2,4);
INSERT INTO kperf_stack VALUES(4,3,5);
INSERT INTO kperf_stack VALUES(5,4,6);
INSERT INTO kperf_stack VALUES(6,5,6);
INSERT INTO kperf_stack VALUES(7,6,6);
INSERT INTO kperf_stack VALUES(8,7,7);
INSERT INTO kperf_stack VALUES(9,8,1);
INSERT INTO kperf_stack VALUES(10,0,9);
INSERT INTO kperf_stack VALUES(11,10,10);
INSERT INTO kperf_stack VALUES(12,11,11);
INSERT INTO kperf_stack VALUES(13,12,12);
INSERT INTO kperf_stack VALUES(14,13,8);
CREATE TABLE kperf_data(
  id INTEGER PRIMARY KEY, place INTEGER, module INTEGER, symbol INTEGER, start INTEGER, region INTEGER);
INSERT INTO kperf_data VALUES(1,4,18,NULL,NULL,19);
INSERT INTO kperf_data VALUES(2,8,20,24,94272875397120,20);
CREATE TABLE kperf_rows_1(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5);
INSERT INTO kperf_rows_1 VALUES(1,16072066689417,5175088,1.0,55.0,10627.838599073096702);
INSERT INTO kperf_rows_1 VALUES(2,16072071864505,14890062,1.0,0.0,0.0);
CREATE TABLE kperf_rows_2(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c10_data);
INSERT INTO kperf_rows_2 VALUES(1,16071821537897,1,25027,25027,1,2,1,1,9,139680891441152,1);
INSERT INTO kperf_rows_2 VALUES(2,16071821549218,1,25027,25027,1,2,1,1,9,139680891445248,1);
INSERT INTO kperf_rows_2 VALUES(3,16072004357391,1,25036,25036,20,2,1,8,14,94272875397120,2);
INSERT INTO kperf_rows_2 VALUES(4,16072004367720,1,25036,25036,20,2,1,8,14,94272875401216,2);
CREATE TABLE kperf_rows_3(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5);
INSERT INTO kperf_rows_3 VALUES(1,1,9007199254740993,0.10000000000000000555,-4097,25);
INSERT INTO kperf_rows_3 VALUES(2,0,-1,'NaN',0,26);
INSERT INTO kperf_rows_3 VALUES(3,NULL,NULL,NULL,NULL,NULL);
CREATE VIEW "count" AS SELECT
  r.c1 AS "time",
  r.c2 AS "dur",
  CAST(nullif(r.c3, 'NaN') AS REAL) AS "coverage",
  CAST(nullif(r.c4, 'NaN') AS REAL) AS "page-faults",
  CAST(nullif(r.c5, 'NaN') AS REAL) AS "page_fault_rate"
FROM kperf_rows_1 r;
CREATE VIEW "sample" AS SELECT
  r.c1 AS "time",
  r.c2 AS "cpu",
  r.c3 AS "pid",
  r.c4 AS "tid",
  (SELECT text FROM kperf_text WHERE id = r.c5) AS "comm",
  (SELECT text FROM kperf_text WHERE id = r.c6) AS "event",
  r.c7 AS "period",
  (SELECT ip FROM kperf_code WHERE id = r.c8) AS "ip",
  (WITH RECURSIVE up(caller, names) AS (
    SELECT r.c9, ''
    UNION ALL
    SELECT s.caller, ';' || replace(t.text, ';', ':') || names
    FROM up JOIN kperf_stack s ON s.id = up.caller JOIN kperf_code c ON c.id = s.code
      JOIN kperf_text t ON t.id = c.func)
  SELECT substr(names, 2) FROM up WHERE caller = 0) AS "stack",
  r.c10 AS "addr",
  (SELECT text FROM kperf_text WHERE id = (SELECT func FROM kperf_code WHERE id = r.c8)) AS "func",
  (SELECT text FROM kperf_text WHERE id = (SELECT module FROM kperf_code WHERE id = r.c8)) AS "module",
  (SELECT text FROM kperf_text WHERE id = (SELECT func FROM kperf_frame WHERE code = r.c8 AND depth = 0)) AS "inline_func",
  (SELECT text FROM kperf_text WHERE id = (SELECT file FROM kperf_frame WHERE code = r.c8 AND depth = 0)) AS "file",
  (SELECT line FROM kperf_frame WHERE code = r.c8 AND depth = 0) AS "line",
  (SELECT text FROM kperf_text WHERE id = (SELECT symbol FROM kperf_data WHERE id = r.c10_data)) AS "data_symbol",
  (SELECT text FROM kperf_text WHERE id = (SELECT region FROM kperf_data WHERE id = r.c10_data)) AS "data_region",
  r.c10 & ~63 AS "cache_line",
  r.c9 AS "stack_id"
FROM kperf_rows_2 r;
CREATE VIEW "values" AS SELECT
  r.c1 AS "flag",
  r.c2 AS "whole",
  CAST(nullif(r.c3, 'NaN') AS REAL) AS "real",
  r.c4 AS "address",
  (SELECT text FROM kperf_text WHERE id = r.c5) AS "text"
FROM kperf_rows_3 r;
CREATE VIEW "stack_frame" AS WITH RECURSIVE up(stack_id, depth, caller, code) AS (
  SELECT id, 0, caller, code FROM kperf_stack WHERE id IN (SELECT c9 FROM kperf_rows_2)
  UNION ALL
  SELECT stack_id, depth + (SELECT count(*) FROM kperf_frame WHERE code = up.code), s.caller, s.code
  FROM up JOIN kperf_stack s ON s.id = up.caller)
SELECT stack_id, up.depth + f.depth AS depth, (SELECT text FROM kperf_text WHERE id = f.func) AS func, (SELECT text FROM kperf_text WHERE id = c.module) AS module, (SELECT text FROM kperf_text WHERE id = f.file) AS file, f.line,
  EXISTS (SELECT 1 FROM kperf_frame WHERE code = f.code AND depth > f.depth) AS inlined,
  coalesce((SELECT kernel FROM kperf_place WHERE id = c.place), 0) AS kernel, c.ip, c.vaddr
FROM up JOIN kperf_code c ON c.id = up.code JOIN kperf_frame f ON f.code = up.code;
COMMIT;
