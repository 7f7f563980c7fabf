-- SQL that was written for trace_streamer's tables runs on a .db file of the tracers' rows.
local kperf = require("kperf")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local storage = require("support.storage")
local support = require("support")
local tracing = require("support.tracing")

local COLUMNS = {
  file_system_sample = "id callchain_id type ipid itid start_ts end_ts dur return_value error_code fd file_id size "
    .. "first_argument second_argument third_argument fourth_argument",
  paged_memory_sample = "id callchain_id type ipid start_ts end_ts dur size addr itid",
  bio_latency_sample = "id callchain_id type ipid itid start_ts end_ts latency_dur tier size block_number path_id "
    .. "dur_per_4k",
  ebpf_callstack = "id callchain_id depth ip symbols_id file_path_id vaddr",
  data_dict = "id data",
  process = "id ipid pid name",
  thread = "id itid tid name ipid",
  trace_range = "start_ts end_ts",
}

local function numbered(...)
  local numbers = {}
  for number, name in ipairs({ ... }) do
    numbers[name] = number
  end
  return numbers
end

local function hex(value)
  return value and kperf.hex(value)
end

describe("trace_streamer's tables in a .db file", function()
  it("have each file call with its result, path, thread and stack", function()
    local path = support.scratch() .. "/files.db"
    local source = tracing.open("files", { tracing.FILE_CALLS, "known", support.scratch() }, { stack = true })
    local t = source:record(path):collect()
    for view, names in pairs(COLUMNS) do
      local query =
        "SELECT group_concat(name, ' ') names, (SELECT count(*) FROM %s) FROM pragma_table_info('%s')"
      assert.equal(names, storage.sqlite(path, query:format(view, view))[1].names)
    end

    local types, expected = numbered("open", "close", "read", "write", "sync"), {}
    for row in t:rows() do
      table.insert(expected, {
        type = types[row.type] - 1,
        dur = row.dur,
        return_value = row.errno and "0x0" or hex(row.ret),
        error_code = row.errno and hex(-row.ret),
        fd = row.fd,
        size = row.size,
        second_argument = hex(row.arg2),
        path = row.path and kperf.printable(row.path),
        pid = row.pid,
        tid = row.tid,
        name = row.comm,
        callers = table.concat(row.stack:funcs(), " "),
      })
    end
    assert.truthy(#t:where({ errno = "ENOENT" }) > 0)
    local query = [[
      WITH chain AS (
        SELECT callchain_id, group_concat(data, ' ') callers
        FROM (SELECT * FROM ebpf_callstack c JOIN data_dict d ON d.id = c.symbols_id ORDER BY callchain_id, depth)
        GROUP BY 1)
      SELECT type, end_ts - start_ts dur, return_value, error_code, fd, size, second_argument, d.data path,
        pid, tid, thread.name, callers
      FROM file_system_sample s JOIN process USING (ipid) JOIN thread USING (itid) JOIN chain USING (callchain_id)
        LEFT JOIN data_dict d ON d.id = s.file_id ORDER BY start_ts]]
    assert.same(expected, storage.sqlite(path, query))
    assert.same({ { start_ts = t[1].time } }, storage.sqlite(path, "SELECT start_ts FROM trace_range"))
  end)

  it("have each fault with its kind and address, from any number of sources", function()
    local t = tracing.collect("faults", { support.workload("touch_pages"), "20" })
    local types = numbered("file_in", "page_cache", "zram", "swap", "zero_fill", "zero_page", "cow")
    local expected = {}
    for row in t:rows() do
      table.insert(
        expected,
        { id = #expected, type = types[row.type], size = row.size, addr = hex(row.addr) }
      )
    end
    local path = storage.database({ a = t:head(30), b = native.slice(t, 30, #t) })
    assert.same(
      expected,
      storage.sqlite(path, "SELECT id, type, size, addr FROM paged_memory_sample ORDER BY id")
    )
  end)

  it("make two processes of a pid that was used twice", function()
    local t = kperf.table({
      { 10, 1, "read", "read", 3, "/a", 7, 7, "first", 100, 100 },
      { 20, 1, "read", "read", 3, "/a", 7, 8, "helper", 100, 150 },
      { 30, 5, "read", "read", 3, "/a", 7, 7, "second", 200, 200 },
    }, {
      "time",
      "dur",
      "type",
      "syscall",
      "fd",
      "path",
      "pid",
      "tid",
      "comm",
      "process_start",
      "thread_start",
    })
    local parts = schema.parts(t, t:names())
    for i = #parts - 1, #parts do
      parts[i].rules = { hidden = true }
    end
    local path = storage.database({ files = storage.reloaded(schema.assemble(t, parts)) })
    local query = "SELECT s.ipid, itid, process.name || ' ' || thread.name names FROM file_system_sample s "
      .. "JOIN process ON process.id = s.ipid JOIN thread USING (itid) ORDER BY start_ts"
    assert.same({
      { ipid = 1, itid = 1, names = "first first" },
      { ipid = 1, itid = 2, names = "first helper" },
      { ipid = 2, itid = 3, names = "second second" },
    }, storage.sqlite(path, query))
    assert.same({ { start_ts = 10, end_ts = 35 } }, storage.sqlite(path, "SELECT * FROM trace_range"))
  end)

  it("have each block request with its sector and file", function()
    tracing.need_bpf()
    local disk = require("support.disk").loop():mount()
    finally(function()
      disk:close()
    end)
    local file = disk.directory .. "/direct"
    local command = { "dd", "if=/dev/zero", "of=" .. file, "bs=8k", "count=5", "oflag=direct", "status=none" }
    local t = tracing.collect("block", command)
    local expected = {}
    for row in t:where({ path = file, device = disk.name, type = "data_write" }):rows() do
      table.insert(
        expected,
        { size = 8192, block_number = hex(row.block), half = row.dur_per_4k, dur = row.dur }
      )
    end
    assert.equal(5, #expected)
    local query = "SELECT size, block_number, dur_per_4k half, latency_dur dur FROM bio_latency_sample b "
      .. "JOIN data_dict d ON d.id = b.path_id JOIN process USING (ipid) "
      .. "WHERE type = 2 AND data LIKE '%/direct' AND name = 'dd' ORDER BY start_ts"
    assert.same(expected, storage.sqlite(storage.database({ block = t }), query))
  end)
end)
