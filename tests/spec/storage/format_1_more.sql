-- A second file that kperf-lua 0.1.0 saved, with what the first lacks: unsigned numbers, the kernel's
-- frames, cut and unnamed code, a tracer's rows, a histogram and a script's metric. It was made in the
-- same way. Every later release must read it: never make it anew.
PRAGMA application_id = 1802529909;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE kperf_info(name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO kperf_info VALUES('arch','x86_64');
INSERT INTO kperf_info VALUES('cpu','example');
INSERT INTO kperf_info VALUES('cpu_name','generic');
INSERT INTO kperf_info VALUES('cpus',2);
INSERT INTO kperf_info VALUES('hostname','example');
INSERT INTO kperf_info VALUES('kernel','6.1.0');
INSERT INTO kperf_info VALUES('memory',25273536512);
INSERT INTO kperf_info VALUES('wall_offset',1798219120862062336);
INSERT INTO kperf_info VALUES('writer','kperf-lua 0.1.0');
CREATE TABLE kperf_source(
  id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, rows INTEGER NOT NULL, ordered INTEGER NOT NULL,
  counted INTEGER);
INSERT INTO kperf_source VALUES(1,'cut',1,1,NULL);
INSERT INTO kperf_source VALUES(2,'empty',0,1,NULL);
INSERT INTO kperf_source VALUES(3,'files',2,0,NULL);
INSERT INTO kperf_source VALUES(4,'grouped',2,1,1);
INSERT INTO kperf_source VALUES(5,'hist',1,1,1);
INSERT INTO kperf_source VALUES(6,'own',1,1,NULL);
INSERT INTO kperf_source VALUES(7,'stream',2,1,NULL);
CREATE TABLE kperf_stat(source INTEGER, name TEXT, value, PRIMARY KEY (source, name)) WITHOUT ROWID;
INSERT INTO kperf_stat VALUES(1,'discarded',0);
INSERT INTO kperf_stat VALUES(1,'event','page-faults');
INSERT INTO kperf_stat VALUES(1,'lost',0);
INSERT INTO kperf_stat VALUES(1,'lost_mappings',0);
INSERT INTO kperf_stat VALUES(1,'lost_to_memory',0);
INSERT INTO kperf_stat VALUES(1,'source','cut');
INSERT INTO kperf_stat VALUES(1,'stack','dwarf');
INSERT INTO kperf_stat VALUES(1,'throttled',0);
INSERT INTO kperf_stat VALUES(1,'truncated',1);
INSERT INTO kperf_stat VALUES(1,'truncated_deep',0);
INSERT INTO kperf_stat VALUES(1,'truncated_unreadable',1);
INSERT INTO kperf_stat VALUES(2,'lost',0);
INSERT INTO kperf_stat VALUES(2,'lost_to_memory',0);
INSERT INTO kperf_stat VALUES(2,'missed',0);
INSERT INTO kperf_stat VALUES(2,'source','files');
INSERT INTO kperf_stat VALUES(3,'lost',0);
INSERT INTO kperf_stat VALUES(3,'lost_to_memory',0);
INSERT INTO kperf_stat VALUES(3,'missed',0);
INSERT INTO kperf_stat VALUES(3,'source','files');
INSERT INTO kperf_stat VALUES(4,'lost',0);
INSERT INTO kperf_stat VALUES(4,'lost_to_memory',0);
INSERT INTO kperf_stat VALUES(4,'missed',0);
INSERT INTO kperf_stat VALUES(4,'source','files');
INSERT INTO kperf_stat VALUES(5,'every','10000ms');
INSERT INTO kperf_stat VALUES(5,'keys','comm');
INSERT INTO kperf_stat VALUES(5,'lost',0);
INSERT INTO kperf_stat VALUES(5,'lost_keys',0);
INSERT INTO kperf_stat VALUES(5,'source','hist');
INSERT INTO kperf_stat VALUES(6,'backend','bpf');
INSERT INTO kperf_stat VALUES(6,'every','10000ms');
INSERT INTO kperf_stat VALUES(6,'keys','pid');
INSERT INTO kperf_stat VALUES(6,'lost',0);
INSERT INTO kperf_stat VALUES(6,'merged',0);
INSERT INTO kperf_stat VALUES(6,'multiplexed',0);
INSERT INTO kperf_stat VALUES(6,'skipped',0);
INSERT INTO kperf_stat VALUES(6,'source','own');
INSERT INTO kperf_stat VALUES(6,'uncertain',0);
INSERT INTO kperf_stat VALUES(6,'unscheduled',0);
INSERT INTO kperf_stat VALUES(7,'lost',0);
INSERT INTO kperf_stat VALUES(7,'lost_mappings',0);
INSERT INTO kperf_stat VALUES(7,'lost_stacks',0);
INSERT INTO kperf_stat VALUES(7,'lost_to_memory',0);
INSERT INTO kperf_stat VALUES(7,'missed',0);
INSERT INTO kperf_stat VALUES(7,'source','stream');
INSERT INTO kperf_stat VALUES(7,'truncated',0);
CREATE TABLE kperf_column(
  source INTEGER, position INTEGER, name TEXT NOT NULL, type TEXT NOT NULL, unit TEXT,
  slot INTEGER NOT NULL, hidden INTEGER NOT NULL, aggregate TEXT, metric TEXT, formula TEXT, input_of TEXT,
  PRIMARY KEY (source, position)) WITHOUT ROWID;
INSERT INTO kperf_column VALUES(1,1,'stack','stack',NULL,1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(2,2,'path','text',NULL,2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,2,'dur','int64','ns',2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,3,'pid','int32',NULL,3,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,4,'tid','int32',NULL,4,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,5,'comm','text',NULL,5,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,6,'type','text',NULL,6,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,7,'syscall','text',NULL,7,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,8,'fd','int32',NULL,8,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,9,'path','text',NULL,9,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,10,'size','int64','bytes',10,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,11,'ret','int64',NULL,11,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,12,'errno','text',NULL,12,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,13,'arg1','address',NULL,13,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,14,'arg2','address',NULL,14,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,15,'arg3','address',NULL,15,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,16,'arg4','address',NULL,16,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,17,'unfinished','boolean',NULL,17,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,18,'process_start','int64',NULL,18,1,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(3,19,'thread_start','int64',NULL,19,1,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(4,1,'type','text',NULL,1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(4,2,'count','int64',NULL,2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,2,'dur','int64','ns',2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,3,'comm','text',NULL,3,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,4,'count','int64',NULL,4,0,'sum',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,5,'sum','int64','bytes',5,0,'sum',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,6,'min','int64','bytes',6,0,'min',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,7,'max','int64','bytes',7,0,'max',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,8,'mean','double','bytes',8,0,NULL,NULL,'[1] / [2]',NULL);
INSERT INTO kperf_column VALUES(5,9,'p50','int64','bytes',9,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,10,'p90','int64','bytes',10,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,11,'p99','int64','bytes',11,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,12,'buckets','text','bytes buckets',12,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(5,13,'sum','int64','bytes',5,1,'sum',NULL,NULL,'mean');
INSERT INTO kperf_column VALUES(5,14,'count','int64',NULL,4,1,'sum',NULL,NULL,'mean');
INSERT INTO kperf_column VALUES(6,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(6,2,'dur','int64','ns',2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(6,3,'coverage','double',NULL,3,0,'min',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(6,4,'pid','int32',NULL,4,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(6,5,'comm','text',NULL,5,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(6,6,'page-faults','double',NULL,6,0,'sum',NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(6,7,'doubled','double',NULL,7,0,NULL,'doubled',NULL,NULL);
INSERT INTO kperf_column VALUES(6,8,'dur','int64','ns',2,1,NULL,NULL,NULL,'doubled');
INSERT INTO kperf_column VALUES(6,9,'page-faults','double',NULL,6,1,'sum',NULL,NULL,'doubled');
INSERT INTO kperf_column VALUES(7,1,'time','int64','ns',1,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(7,2,'cpu','int32',NULL,2,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(7,3,'pid','int32',NULL,3,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(7,4,'tid','int32',NULL,4,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(7,5,'comm','text',NULL,5,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(7,6,'big','uint64',NULL,6,0,NULL,NULL,NULL,NULL);
INSERT INTO kperf_column VALUES(7,7,'stack','stack',NULL,7,0,NULL,NULL,NULL,NULL);
CREATE TABLE kperf_text(id INTEGER PRIMARY KEY, text TEXT NOT NULL, bytes BLOB);
INSERT INTO kperf_text VALUES(1,'[truncated]',NULL);
INSERT INTO kperf_text VALUES(2,'/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2',NULL);
INSERT INTO kperf_text VALUES(3,'fb51d226e64a47c7bbfe72bb94203c2eae0cf185',NULL);
INSERT INTO kperf_text VALUES(4,'ld-linux-x86-64.so.2',NULL);
INSERT INTO kperf_text VALUES(5,'_dl_map_object',NULL);
INSERT INTO kperf_text VALUES(6,'./elf/dl-load.c',NULL);
INSERT INTO kperf_text VALUES(7,'stripped',NULL);
INSERT INTO kperf_text VALUES(8,'read',NULL);
INSERT INTO kperf_text VALUES(9,'/usr/lib/x86_64-linux-gnu/libc.so.6',NULL);
INSERT INTO kperf_text VALUES(10,'open',NULL);
INSERT INTO kperf_text VALUES(11,'openat',NULL);
INSERT INTO kperf_text VALUES(12,'/etc/ld.so.cache',NULL);
INSERT INTO kperf_text VALUES(13,'close',NULL);
INSERT INTO kperf_text VALUES(14,'5:2 960:2',NULL);
INSERT INTO kperf_text VALUES(15,'/opt/demo/stripped',NULL);
INSERT INTO kperf_text VALUES(16,'c0b5e3a225a8a2de8dd7295ff06b96af46bf1952',NULL);
INSERT INTO kperf_text VALUES(17,'stripped+0x1410',NULL);
INSERT INTO kperf_text VALUES(18,'f87f3a7b85ecfce76226e7540bdc6dff59f799d7',NULL);
INSERT INTO kperf_text VALUES(19,'libc.so.6',NULL);
INSERT INTO kperf_text VALUES(20,'__libc_start_main',NULL);
INSERT INTO kperf_text VALUES(21,'./csu/../csu/libc-start.c',NULL);
INSERT INTO kperf_text VALUES(22,'__libc_start_call_main',NULL);
INSERT INTO kperf_text VALUES(23,'./csu/../sysdeps/nptl/libc_start_call_main.h',NULL);
INSERT INTO kperf_text VALUES(24,'stripped+0x1190',NULL);
INSERT INTO kperf_text VALUES(25,'stripped+0x1580',NULL);
INSERT INTO kperf_text VALUES(26,'syscall',NULL);
INSERT INTO kperf_text VALUES(27,'./misc/../sysdeps/unix/sysv/linux/x86_64/syscall.S',NULL);
INSERT INTO kperf_text VALUES(28,'[kernel]',NULL);
INSERT INTO kperf_text VALUES(29,'entry_SYSCALL_64_after_hwframe',NULL);
INSERT INTO kperf_text VALUES(30,'do_syscall_64',NULL);
INSERT INTO kperf_text VALUES(31,'trace_syscall_enter',NULL);
INSERT INTO kperf_text VALUES(32,'__traceiter_sys_enter',NULL);
INSERT INTO kperf_text VALUES(33,'bpf_trace_run2',NULL);
CREATE TABLE kperf_module(id INTEGER PRIMARY KEY, path INTEGER, build_id INTEGER);
INSERT INTO kperf_module VALUES(1,2,3);
INSERT INTO kperf_module VALUES(2,15,16);
INSERT INTO kperf_module VALUES(3,9,18);
INSERT INTO kperf_module VALUES(4,28,NULL);
CREATE TABLE kperf_place(
  id INTEGER PRIMARY KEY, module INTEGER, bias INTEGER, kernel INTEGER, follows_call INTEGER,
  truncated INTEGER);
INSERT INTO kperf_place VALUES(1,NULL,0,0,0,1);
INSERT INTO kperf_place VALUES(2,1,139808524259328,0,0,0);
INSERT INTO kperf_place VALUES(3,2,94139472162816,0,1,0);
INSERT INTO kperf_place VALUES(4,3,140580521693184,0,1,0);
INSERT INTO kperf_place VALUES(5,3,140580521693184,0,0,0);
INSERT INTO kperf_place VALUES(6,4,0,1,1,0);
INSERT INTO kperf_place VALUES(7,4,0,1,0,0);
CREATE TABLE kperf_code(
  id INTEGER PRIMARY KEY, place INTEGER, ip INTEGER, vaddr INTEGER, module INTEGER, func INTEGER,
  has_symbol INTEGER);
INSERT INTO kperf_code VALUES(1,1,0,NULL,1,1,1);
INSERT INTO kperf_code VALUES(2,2,139808524291825,32497,4,5,1);
INSERT INTO kperf_code VALUES(3,3,94139472167985,5169,7,17,0);
INSERT INTO kperf_code VALUES(4,4,140580521853701,160517,19,20,1);
INSERT INTO kperf_code VALUES(5,4,140580521853514,160330,19,22,1);
INSERT INTO kperf_code VALUES(6,3,94139472167836,5020,7,24,0);
INSERT INTO kperf_code VALUES(7,3,94139472168445,5629,7,25,0);
INSERT INTO kperf_code VALUES(8,5,140580522745673,1052489,19,26,1);
INSERT INTO kperf_code VALUES(9,6,-2130706114,-2130706114,28,29,1);
INSERT INTO kperf_code VALUES(10,6,-2109875835,-2109875835,28,30,1);
INSERT INTO kperf_code VALUES(11,6,-2126216334,-2126216334,28,31,1);
INSERT INTO kperf_code VALUES(12,6,-2126218067,-2126218067,28,32,1);
INSERT INTO kperf_code VALUES(13,7,-2125448869,-2125448869,28,33,1);
CREATE TABLE kperf_frame(
  code INTEGER, depth INTEGER, func INTEGER, file INTEGER, line INTEGER,
  PRIMARY KEY (code, depth)) WITHOUT ROWID;
INSERT INTO kperf_frame VALUES(1,0,1,NULL,NULL);
INSERT INTO kperf_frame VALUES(2,0,5,6,1971);
INSERT INTO kperf_frame VALUES(3,0,17,NULL,NULL);
INSERT INTO kperf_frame VALUES(4,0,20,21,360);
INSERT INTO kperf_frame VALUES(5,0,22,23,58);
INSERT INTO kperf_frame VALUES(6,0,24,NULL,NULL);
INSERT INTO kperf_frame VALUES(7,0,25,NULL,NULL);
INSERT INTO kperf_frame VALUES(8,0,26,27,38);
INSERT INTO kperf_frame VALUES(9,0,29,NULL,NULL);
INSERT INTO kperf_frame VALUES(10,0,30,NULL,NULL);
INSERT INTO kperf_frame VALUES(11,0,31,NULL,NULL);
INSERT INTO kperf_frame VALUES(12,0,32,NULL,NULL);
INSERT INTO kperf_frame VALUES(13,0,33,NULL,NULL);
CREATE TABLE kperf_stack(id INTEGER PRIMARY KEY, caller INTEGER, code INTEGER);
INSERT INTO kperf_stack VALUES(1,0,1);
INSERT INTO kperf_stack VALUES(2,1,2);
INSERT INTO kperf_stack VALUES(3,0,3);
INSERT INTO kperf_stack VALUES(4,3,4);
INSERT INTO kperf_stack VALUES(5,4,5);
INSERT INTO kperf_stack VALUES(6,5,6);
INSERT INTO kperf_stack VALUES(7,6,7);
INSERT INTO kperf_stack VALUES(8,7,8);
INSERT INTO kperf_stack VALUES(9,8,9);
INSERT INTO kperf_stack VALUES(10,9,10);
INSERT INTO kperf_stack VALUES(11,10,11);
INSERT INTO kperf_stack VALUES(12,11,12);
INSERT INTO kperf_stack VALUES(13,12,13);
CREATE TABLE kperf_data(
  id INTEGER PRIMARY KEY, place INTEGER, module INTEGER, symbol INTEGER, start INTEGER, region INTEGER);
CREATE TABLE kperf_rows_1(id INTEGER PRIMARY KEY, c1);
INSERT INTO kperf_rows_1 VALUES(1,2);
CREATE TABLE kperf_rows_2(id INTEGER PRIMARY KEY, c1, c2);
CREATE TABLE kperf_rows_3(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13, c14, c15, c16, c17, c18, c19);
INSERT INTO kperf_rows_3 VALUES(1,29321177373661,2455,3479,3479,7,8,8,3,9,832,832,NULL,3,140733257773656,832,0,0,2814387378,2814387378);
INSERT INTO kperf_rows_3 VALUES(2,29321177343214,4228,3479,3479,7,10,11,3,12,NULL,3,NULL,4294967196,140580523925713,524288,0,0,2814387378,2814387378);
CREATE TABLE kperf_process(
  id INTEGER PRIMARY KEY, pid INTEGER, start INTEGER, name INTEGER, UNIQUE (pid, start));
INSERT INTO kperf_process VALUES(1,3479,2814387378,7);
CREATE TABLE kperf_thread(
  id INTEGER PRIMARY KEY, process INTEGER, tid INTEGER, start INTEGER, name INTEGER,
  UNIQUE (process, tid, start));
INSERT INTO kperf_thread VALUES(1,1,3479,2814387378,7);
CREATE TABLE kperf_rows_4(id INTEGER PRIMARY KEY, c1, c2);
INSERT INTO kperf_rows_4 VALUES(1,13,2);
INSERT INTO kperf_rows_4 VALUES(2,10,2);
CREATE TABLE kperf_rows_5(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12);
INSERT INTO kperf_rows_5 VALUES(1,29320632136663,672170418,7,4,2020,5,1005,505.0,5,1005,1005,14);
CREATE TABLE kperf_rows_6(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5, c6, c7);
INSERT INTO kperf_rows_6 VALUES(1,29321176614668,191484979,1.0,3479,7,57.0,114.0);
CREATE TABLE kperf_rows_7(id INTEGER PRIMARY KEY, c1, c2, c3, c4, c5, c6, c7);
INSERT INTO kperf_rows_7 VALUES(1,29321213191501,0,3479,3479,7,-1,13);
INSERT INTO kperf_rows_7 VALUES(2,29321213213282,0,3479,3479,7,-2,NULL);
CREATE VIEW "cut" AS SELECT
  (WITH RECURSIVE up(caller, names) AS (
    SELECT r.c1, ''
    UNION ALL
    SELECT s.caller, ';' || replace(t.text, ';', ':') || names
    FROM up JOIN kperf_stack s ON s.id = up.caller JOIN kperf_code c ON c.id = s.code
      JOIN kperf_text t ON t.id = c.func)
  SELECT substr(names, 2) FROM up WHERE caller = 0) AS "stack",
  (SELECT text FROM kperf_text WHERE id = (SELECT func FROM kperf_code WHERE id = (SELECT code FROM kperf_stack WHERE id = r.c1))) AS "func",
  (SELECT text FROM kperf_text WHERE id = (SELECT module FROM kperf_code WHERE id = (SELECT code FROM kperf_stack WHERE id = r.c1))) AS "module",
  (SELECT text FROM kperf_text WHERE id = (SELECT func FROM kperf_frame WHERE code = (SELECT code FROM kperf_stack WHERE id = r.c1) AND depth = 0)) AS "inline_func",
  (SELECT text FROM kperf_text WHERE id = (SELECT file FROM kperf_frame WHERE code = (SELECT code FROM kperf_stack WHERE id = r.c1) AND depth = 0)) AS "file",
  (SELECT line FROM kperf_frame WHERE code = (SELECT code FROM kperf_stack WHERE id = r.c1) AND depth = 0) AS "line",
  r.c1 AS "stack_id"
FROM kperf_rows_1 r;
CREATE VIEW "empty" AS SELECT
  r.c1 AS "time",
  (SELECT text FROM kperf_text WHERE id = r.c2) AS "path"
FROM kperf_rows_2 r;
CREATE VIEW "files" AS SELECT
  r.c1 AS "time",
  r.c2 AS "dur",
  r.c3 AS "pid",
  r.c4 AS "tid",
  (SELECT text FROM kperf_text WHERE id = r.c5) AS "comm",
  (SELECT text FROM kperf_text WHERE id = r.c6) AS "type",
  (SELECT text FROM kperf_text WHERE id = r.c7) AS "syscall",
  r.c8 AS "fd",
  (SELECT text FROM kperf_text WHERE id = r.c9) AS "path",
  r.c10 AS "size",
  r.c11 AS "ret",
  (SELECT text FROM kperf_text WHERE id = r.c12) AS "errno",
  r.c13 AS "arg1",
  r.c14 AS "arg2",
  r.c15 AS "arg3",
  r.c16 AS "arg4",
  r.c17 AS "unfinished"
FROM kperf_rows_3 r;
CREATE VIEW "grouped" AS SELECT
  (SELECT text FROM kperf_text WHERE id = r.c1) AS "type",
  r.c2 AS "count"
FROM kperf_rows_4 r;
CREATE VIEW "hist" AS SELECT
  r.c1 AS "time",
  r.c2 AS "dur",
  (SELECT text FROM kperf_text WHERE id = r.c3) AS "comm",
  r.c4 AS "count",
  r.c5 AS "sum",
  r.c6 AS "min",
  r.c7 AS "max",
  CAST(nullif(r.c8, 'NaN') AS REAL) AS "mean",
  r.c9 AS "p50",
  r.c10 AS "p90",
  r.c11 AS "p99",
  (SELECT text FROM kperf_text WHERE id = r.c12) AS "buckets"
FROM kperf_rows_5 r;
CREATE VIEW "own" AS SELECT
  r.c1 AS "time",
  r.c2 AS "dur",
  CAST(nullif(r.c3, 'NaN') AS REAL) AS "coverage",
  r.c4 AS "pid",
  (SELECT text FROM kperf_text WHERE id = r.c5) AS "comm",
  CAST(nullif(r.c6, 'NaN') AS REAL) AS "page-faults",
  CAST(nullif(r.c7, 'NaN') AS REAL) AS "doubled"
FROM kperf_rows_6 r;
CREATE VIEW "stream" AS SELECT
  r.c1 AS "time",
  r.c2 AS "cpu",
  r.c3 AS "pid",
  r.c4 AS "tid",
  (SELECT text FROM kperf_text WHERE id = r.c5) AS "comm",
  CASE WHEN r.c6 < 0 THEN r.c6 + 18446744073709551616.0 ELSE r.c6 END AS "big",
  (WITH RECURSIVE up(caller, names) AS (
    SELECT r.c7, ''
    UNION ALL
    SELECT s.caller, ';' || replace(t.text, ';', ':') || names
    FROM up JOIN kperf_stack s ON s.id = up.caller JOIN kperf_code c ON c.id = s.code
      JOIN kperf_text t ON t.id = c.func)
  SELECT substr(names, 2) FROM up WHERE caller = 0) AS "stack",
  (SELECT text FROM kperf_text WHERE id = (SELECT func FROM kperf_code WHERE id = (SELECT code FROM kperf_stack WHERE id = r.c7))) AS "func",
  (SELECT text FROM kperf_text WHERE id = (SELECT module FROM kperf_code WHERE id = (SELECT code FROM kperf_stack WHERE id = r.c7))) AS "module",
  (SELECT text FROM kperf_text WHERE id = (SELECT func FROM kperf_frame WHERE code = (SELECT code FROM kperf_stack WHERE id = r.c7) AND depth = 0)) AS "inline_func",
  (SELECT text FROM kperf_text WHERE id = (SELECT file FROM kperf_frame WHERE code = (SELECT code FROM kperf_stack WHERE id = r.c7) AND depth = 0)) AS "file",
  (SELECT line FROM kperf_frame WHERE code = (SELECT code FROM kperf_stack WHERE id = r.c7) AND depth = 0) AS "line",
  r.c7 AS "stack_id"
FROM kperf_rows_7 r;
CREATE VIEW "stack_frame" AS WITH RECURSIVE up(stack_id, depth, caller, code) AS (
  SELECT id, 0, caller, code FROM kperf_stack WHERE id IN (SELECT c1 FROM kperf_rows_1) OR id IN (SELECT c7 FROM kperf_rows_7)
  UNION ALL
  SELECT stack_id, depth + (SELECT count(*) FROM kperf_frame WHERE code = up.code), s.caller, s.code
  FROM up JOIN kperf_stack s ON s.id = up.caller)
SELECT stack_id, up.depth + f.depth AS depth, (SELECT text FROM kperf_text WHERE id = f.func) AS func, (SELECT text FROM kperf_text WHERE id = c.module) AS module, (SELECT text FROM kperf_text WHERE id = f.file) AS file, f.line,
  EXISTS (SELECT 1 FROM kperf_frame WHERE code = f.code AND depth > f.depth) AS inlined,
  coalesce((SELECT kernel FROM kperf_place WHERE id = c.place), 0) AS kernel, c.ip, c.vaddr
FROM up JOIN kperf_code c ON c.id = up.code JOIN kperf_frame f ON f.code = up.code;
CREATE VIEW "file_system_sample" AS SELECT r.id - 1 AS id, nullif(NULL, 0) AS callchain_id,
  CASE (SELECT text FROM kperf_text WHERE id = r.c6) WHEN 'close' THEN 1 WHEN 'open' THEN 0 WHEN 'read' THEN 2 WHEN 'sync' THEN 4 WHEN 'write' THEN 3 END AS type,
  (SELECT id FROM kperf_process WHERE pid = r.c3 AND start = coalesce(r.c18, 0)) AS ipid,
  (SELECT id FROM kperf_thread
    WHERE process = (SELECT id FROM kperf_process WHERE pid = r.c3 AND start = coalesce(r.c18, 0)) AND tid = r.c4 AND start = coalesce(r.c19, 0)) AS itid,
  r.c1 AS start_ts, r.c1 + r.c2 AS end_ts,
  r.c2 AS dur,
  CASE WHEN r.c12 NOTNULL THEN '0x0' ELSE CASE WHEN r.c11 NOTNULL THEN printf('0x%x', r.c11) END END AS return_value,
  CASE WHEN r.c12 NOTNULL THEN printf('0x%x', -r.c11) END AS error_code,
  r.c8 AS fd, r.c9 AS file_id, r.c10 AS size,
  CASE WHEN r.c13 NOTNULL THEN printf('0x%x', r.c13) END AS first_argument, CASE WHEN r.c14 NOTNULL THEN printf('0x%x', r.c14) END AS second_argument,
  CASE WHEN r.c15 NOTNULL THEN printf('0x%x', r.c15) END AS third_argument, CASE WHEN r.c16 NOTNULL THEN printf('0x%x', r.c16) END AS fourth_argument
FROM kperf_rows_3 r;
CREATE VIEW "paged_memory_sample" AS SELECT r.id - 1 AS id, nullif(NULL, 0) AS callchain_id,
  CASE (SELECT text FROM kperf_text WHERE id = r.c6) WHEN 'cow' THEN 7 WHEN 'file_in' THEN 1 WHEN 'page_cache' THEN 2 WHEN 'swap' THEN 4 WHEN 'zero_fill' THEN 5 WHEN 'zero_page' THEN 6 WHEN 'zram' THEN 3 END AS type,
  (SELECT id FROM kperf_process WHERE pid = r.c3 AND start = coalesce(r.c18, 0)) AS ipid,
  r.c1 AS start_ts, r.c1 + r.c2 AS end_ts,
  r.c2 AS dur, r.c10 AS size, NULL AS addr,
  (SELECT id FROM kperf_thread
    WHERE process = (SELECT id FROM kperf_process WHERE pid = r.c3 AND start = coalesce(r.c18, 0)) AND tid = r.c4 AND start = coalesce(r.c19, 0)) AS itid
FROM kperf_rows_3 r WHERE 0;
CREATE VIEW "bio_latency_sample" AS SELECT r.id - 1 AS id, nullif(NULL, 0) AS callchain_id,
  CASE (SELECT text FROM kperf_text WHERE id = r.c6) WHEN 'data_read' THEN 1 WHEN 'data_write' THEN 2 WHEN 'meta_read' THEN 3 WHEN 'meta_write' THEN 4 WHEN 'page_in' THEN 5 WHEN 'page_out' THEN 6 END AS type,
  (SELECT id FROM kperf_process WHERE pid = r.c3 AND start = coalesce(r.c18, 0)) AS ipid,
  (SELECT id FROM kperf_thread
    WHERE process = (SELECT id FROM kperf_process WHERE pid = r.c3 AND start = coalesce(r.c18, 0)) AND tid = r.c4 AND start = coalesce(r.c19, 0)) AS itid,
  r.c1 AS start_ts, r.c1 + r.c2 AS end_ts,
  r.c2 AS latency_dur, NULL AS tier, r.c10 AS size, NULL AS block_number,
  CAST(r.c9 AS TEXT) AS path_id, NULL AS dur_per_4k
FROM kperf_rows_3 r WHERE 0;
CREATE VIEW "ebpf_callstack" AS WITH RECURSIVE up(callchain_id, depth, caller, code) AS (
  SELECT id, 0, caller, code FROM kperf_stack WHERE 0
  UNION ALL
  SELECT callchain_id, depth + 1, s.caller, s.code FROM up JOIN kperf_stack s ON s.id = up.caller)
SELECT row_number() OVER (ORDER BY callchain_id, depth) - 1 AS id, callchain_id, depth,
  printf('0x%x', c.ip) AS ip, c.func AS symbols_id, m.path AS file_path_id,
  CASE WHEN c.vaddr NOTNULL THEN printf('0x%x', c.vaddr) END AS vaddr
FROM up JOIN kperf_code c ON c.id = up.code
  LEFT JOIN kperf_place p ON p.id = c.place LEFT JOIN kperf_module m ON m.id = p.module;
CREATE VIEW "data_dict" AS SELECT id, text AS data FROM kperf_text;
CREATE VIEW "process" AS SELECT id, id AS ipid, pid, (SELECT text FROM kperf_text WHERE id = r.name) AS name FROM kperf_process r;
CREATE VIEW "thread" AS SELECT id, id AS itid, tid, (SELECT text FROM kperf_text WHERE id = r.name) AS name, process AS ipid FROM kperf_thread r;
CREATE VIEW "trace_range" AS SELECT min(start_ts) AS start_ts, max(end_ts) AS end_ts FROM (SELECT r.c1 AS start_ts, r.c1 + r.c2 AS end_ts FROM kperf_rows_3 r);
COMMIT;
