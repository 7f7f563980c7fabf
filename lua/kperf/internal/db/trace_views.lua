--- The tables of OpenHarmony's trace_streamer, as views of the rows of kperf.trace's sources.
--- A source is known by its columns, whatever its name.
local check = require("kperf.check")
local format = require("kperf.internal.db.format")
local views = require("kperf.internal.db.views")

local M = {}

--- In these, `$name` is a column's value, `#name` the id that it is stored as, and `@name` its value
--- in hexadecimal. A column that the rows lack is NULL.
local OWNER = [[
(SELECT id FROM kperf_process WHERE pid = $pid AND start = coalesce($process_start, 0))]]
local THREAD = ([[
(SELECT id FROM kperf_thread
    WHERE process = %s AND tid = $tid AND start = coalesce($thread_start, 0))]]):format(OWNER)
local SPAN = "$time AS start_ts, $time + $dur AS end_ts"

---@class kperf.TraceKind
---@field view string
---@field marks string[] the columns that tell it, beside `time`, `dur` and `type`
---@field types table<string, integer>
---@field columns string[] after `id`, `callchain_id` and `type`

---@type kperf.TraceKind[]
local KINDS = {
  {
    view = "file_system_sample",
    marks = { "syscall", "fd", "path" },
    types = { open = 0, close = 1, read = 2, write = 3, sync = 4 },
    columns = {
      OWNER .. " AS ipid",
      THREAD .. " AS itid",
      SPAN,
      "$dur AS dur",
      "CASE WHEN #errno NOTNULL THEN '0x0' ELSE @ret END AS return_value",
      "CASE WHEN #errno NOTNULL THEN printf('0x%x', -$ret) END AS error_code",
      "$fd AS fd, #path AS file_id, $size AS size",
      "@arg1 AS first_argument, @arg2 AS second_argument",
      "@arg3 AS third_argument, @arg4 AS fourth_argument",
    },
  },
  {
    view = "paged_memory_sample",
    marks = { "addr", "major" },
    types = { file_in = 1, page_cache = 2, zram = 3, swap = 4, zero_fill = 5, zero_page = 6, cow = 7 },
    columns = { OWNER .. " AS ipid", SPAN, "$dur AS dur, $size AS size, @addr AS addr", THREAD .. " AS itid" },
  },
  {
    view = "bio_latency_sample",
    marks = { "device", "block" },
    types = { data_read = 1, data_write = 2, meta_read = 3, meta_write = 4, page_in = 5, page_out = 6 },
    columns = {
      OWNER .. " AS ipid",
      THREAD .. " AS itid",
      SPAN,
      "$dur AS latency_dur, $tier AS tier, $size AS size, @block AS block_number",
      "CAST(#path AS TEXT) AS path_id, $dur_per_4k AS dur_per_4k",
    },
  },
}

--- A process or thread is an id and the time that it started, so a reused id is another one.
local LIVES = [[
CREATE TABLE IF NOT EXISTS kperf_process(
  id INTEGER PRIMARY KEY, pid INTEGER, start INTEGER, name INTEGER, UNIQUE (pid, start));
CREATE TABLE IF NOT EXISTS kperf_thread(
  id INTEGER PRIMARY KEY, process INTEGER, tid INTEGER, start INTEGER, name INTEGER,
  UNIQUE (process, tid, start));
]]

-- Beside max(), the other columns are those of the latest row.
local NOTE_LIVES = [[
CREATE TEMP TABLE seen AS
  SELECT $pid AS pid, coalesce($process_start, 0) AS process_start, $tid AS tid,
    coalesce($thread_start, 0) AS start, #comm AS name, max(id) AS last
  FROM ROWS r WHERE id > EARLIER AND $pid NOTNULL GROUP BY 1, 2, 3, 4 ORDER BY last;
INSERT OR IGNORE INTO kperf_process(pid, start, name) SELECT pid, process_start, name FROM seen;
UPDATE kperf_process SET name = seen.name FROM seen
  WHERE seen.tid = seen.pid AND seen.pid = kperf_process.pid AND process_start = kperf_process.start;
INSERT INTO kperf_thread(process, tid, start, name)
  SELECT p.id, tid, seen.start, seen.name
  FROM seen JOIN kperf_process p ON p.pid = seen.pid AND p.start = process_start WHERE tid NOTNULL
  ON CONFLICT (process, tid, start) DO UPDATE SET name = excluded.name;
DROP TABLE temp.seen;
]]

local CALL_STACKS = [[
WITH RECURSIVE up(callchain_id, depth, caller, code) AS (
  SELECT id, 0, caller, code FROM kperf_stack WHERE %s
  UNION ALL
  SELECT callchain_id, depth + 1, s.caller, s.code FROM up JOIN kperf_stack s ON s.id = up.caller)
SELECT row_number() OVER (ORDER BY callchain_id, depth) - 1 AS id, callchain_id, depth,
  printf('0x%%x', c.ip) AS ip, c.func AS symbols_id, m.path AS file_path_id,
  CASE WHEN c.vaddr NOTNULL THEN printf('0x%%x', c.vaddr) END AS vaddr
FROM up JOIN kperf_code c ON c.id = up.code
  LEFT JOIN kperf_place p ON p.id = c.place LEFT JOIN kperf_module m ON m.id = p.module]]

---@param source kperf.StoredSource
---@return kperf.TraceKind?
local function kind_of(source)
  local columns = format.by_name(source)
  for _, kind in ipairs(KINDS) do
    local has_all = true
    for _, name in ipairs({ "time", "dur", "type", unpack(kind.marks) }) do
      has_all = has_all and columns[name] ~= nil
    end
    if has_all then
      return kind
    end
  end
end

---@param template string
---@param source kperf.StoredSource
---@return string
local function filled_in(template, source)
  local columns, hidden = format.by_name(source), format.by_name(source, true)
  return (
    template:gsub("([$#@])([%w_]+)", function(sign, name)
      local column = columns[name] or hidden[name]
      if not column then
        return "NULL"
      end
      local stored = "r." .. format.slots(column)[1]
      local value = column.type == "uint64" and sign == "@" and stored or views.value(column)
      return sign == "#" and stored
        or sign == "$" and value
        or ("CASE WHEN %s NOTNULL THEN printf('0x%%x', %s) END"):format(stored, value)
    end)
  )
end

--- Gives ids to the processes and threads in the rows that were just added, if a view shows them.
---@param database kperf.Database
---@param source kperf.StoredSource with its count of rows from before
function M.note_lives(database, source)
  if kind_of(source) then
    local names = { ROWS = format.rows_table(source), EARLIER = ("%d"):format(source.rows) }
    database:execute(LIVES .. filled_in(NOTE_LIVES, source):gsub("%u+", names))
  end
end

---@param kind kperf.TraceKind
---@param source kperf.StoredSource
---@param earlier integer[] the ids of the sources whose rows come before
---@return string
local function samples_of(kind, source, earlier)
  local cases = {}
  for i, name in ipairs(check.sorted_keys(kind.types)) do
    cases[i] = ("WHEN '%s' THEN %d"):format(name, kind.types[name])
  end
  local offset = earlier[1]
      and (" + (SELECT sum(rows) FROM kperf_source WHERE id IN (%s))"):format(table.concat(earlier, ", "))
    or ""
  local template =
    "SELECT r.id - 1%s AS id, nullif(#stack, 0) AS callchain_id,\n  CASE $type %s END AS type,\n  %s\nFROM %s r"
  local list = table.concat(kind.columns, ",\n  ")
  return filled_in(template:format(offset, table.concat(cases, " "), list, format.rows_table(source)), source)
end

--- Calls `add` for each view, unless no source is a tracer's. A kind without a source has no rows.
---@param sources kperf.StoredSource[]
---@param add fun(name: string, select: string)
function M.add_all(sources, add)
  local traced, spans = {}, {}
  for _, source in ipairs(sources) do
    if kind_of(source) then
      table.insert(traced, source)
      table.insert(spans, filled_in(("SELECT %s FROM %s r"):format(SPAN, format.rows_table(source)), source))
    end
  end
  if not traced[1] then
    return
  end
  for _, kind in ipairs(KINDS) do
    local selects, earlier = {}, {}
    for _, source in ipairs(traced) do
      if kind_of(source) == kind then
        table.insert(selects, samples_of(kind, source, earlier))
        table.insert(earlier, source.id)
      end
    end
    local none = not selects[1] and samples_of(kind, traced[1], {}) .. " WHERE 0"
    add(kind.view, none or table.concat(selects, "\nUNION ALL\n"))
  end
  add("ebpf_callstack", CALL_STACKS:format(views.stacks_in_use(traced) or "0"))
  add("data_dict", "SELECT id, text AS data FROM kperf_text")
  add("process", ("SELECT id, id AS ipid, pid, %s AS name FROM kperf_process r"):format(views.text("r.name")))
  add(
    "thread",
    ("SELECT id, id AS itid, tid, %s AS name, process AS ipid FROM kperf_thread r"):format(
      views.text("r.name")
    )
  )
  add(
    "trace_range",
    ("SELECT min(start_ts) AS start_ts, max(end_ts) AS end_ts FROM (%s)"):format(
      table.concat(spans, " UNION ALL ")
    )
  )
end

return M
