-- What the specs of saved files share: Tables to save, and ways to read files back.
local cjson = require("cjson")
local ffi = require("ffi")
local kperf = require("kperf")
local sampling = require("support.sampling")
local schema = require("kperf.internal.table.schema")
local support = require("support")

local M = {}

M.KERNEL_ADDRESS = ffi.new("uint64_t") - 4097

M.WORDS = {
  "",
  "a",
  "A",
  "007",
  "1e3",
  "NaN",
  "é",
  "'); DROP TABLE kperf_text; --",
  'a"b,c;d',
  "=1+1",
  "\27[2J\n",
  "cut\226\130",
  "zero\0byte",
}

-- stylua: ignore
local VALUES = {
  { true, false },
  { 0, -1, 7, 2 ^ 53, ffi.new("int64_t", 2 ^ 62) + 1, ffi.new("int64_t", -2 ^ 63) },
  { 0.1, -1 / math.huge, 3, 1e308, 5e-324, 1 / 3, math.huge, -math.huge, 0 / 0 },
  { ffi.new("uint64_t", 0), ffi.new("uint64_t", 2 ^ 63), M.KERNEL_ADDRESS },
  M.WORDS,
  {},
}

-- A Table with a column of each kind of value, some of them missing.
function M.random_table(size)
  local names, rows = { "select", "a b", 'q"uote', "Name", "name", "nothing" }, {}
  for number = 1, size do
    rows[number] = {}
    for column, choices in ipairs(VALUES) do
      if #choices > 0 and math.random() < 0.8 then
        rows[number][column] = choices[math.random(#choices)]
      end
    end
  end
  return kperf.table(rows, names)
end

-- Every page fault of a workload, with stacks and data addresses.
function M.faults(...)
  -- The ring holds all their dumps, however late the host is to empty it. Only root may lock that much.
  local options = { event = "page-faults", period = 1, stack = true, fields = "addr", ring = "64MiB" }
  if not support.is_root then
    options.stack, options.ring = "fp", "1MiB"
  end
  return sampling.collect({ ... }, options)
end

local function shown_stack(stack)
  local lines = {}
  for i, frame in ipairs(stack:frames()) do
    for _, field in ipairs({ "func", "module", "file", "line", "inlined", "kernel", "ip", "vaddr" }) do
      lines[i] = (lines[i] or "") .. " " .. tostring(frame[field])
    end
  end
  return table.concat(lines, "\n")
end

-- A column as plain values that differ if any bit does.
local function cells(t, name)
  local column, list = schema.column(t, name), {}
  local is_wide = column.type == "int64" or column.type == "uint64"
  for row = 1, #t do
    local value = t[row][name]
    if value ~= nil and is_wide then
      value = ffi.cast("int64_t *", (require("kperf.native.table").arrays(t, name)))[row - 1]
    end
    list[row] = value ~= nil and column.type == "stack" and shown_stack(value)
      or type(value) == "number" and ("%a"):format(value)
      or type(value) .. tostring(value)
  end
  return { type = column.type, unit = column.unit, cells = list }
end

-- All that a script can learn of a Table's rows, derived columns included.
function M.contents(t)
  local columns = {}
  for name in pairs(schema.of(t).known) do
    columns[name] = cells(t, name)
  end
  return { names = t:names(), columns = columns }
end

-- Saves a Table in a new directory, and gives the path.
function M.saved(t, file_name, options)
  local path = support.scratch() .. "/" .. file_name
  t:save(path, options)
  return path
end

-- Saves Tables by name in a new .db file, and gives the path.
function M.database(tables)
  local path = support.scratch() .. "/saved.db"
  kperf.save(path, tables)
  return path
end

function M.load(path, name)
  local reader = require("kperf.internal.recording.db").open(path)
  local ok, t = pcall(reader.table, reader, name)
  reader:close()
  return ok and t or error(t, 0)
end

function M.reloaded(t)
  return M.load(M.database({ t = t }), "t")
end

-- The rows that the sqlite3 program gives for a query, with nil for NULL.
function M.sqlite(path, query)
  support.need("sqlite3")
  -- Later shells refuse to change a schema unless told, and print the new setting.
  local words = { path, ".output /dev/null", ".dbconfig defensive off", ".output", query }
  local output = support.output(support.prefixed({ "sqlite3", "-json", "-bail" }, words))
  local rows = output == "" and {} or cjson.decode(output)
  for _, row in ipairs(rows) do
    for name, value in pairs(row) do
      row[name] = value ~= cjson.null and value or nil
    end
  end
  return rows
end

-- The directory of a program that tests/fetch unpacks with `fetcher`.
function M.fetched(name, fetcher)
  support.need(fetcher)
  return support.output({ support.root .. "/tests/fetch", name }):match("[^\n]+")
end

-- What `go tool pprof` prints for a file or a URL, with the names that the profile holds.
function M.pprof(source, ...)
  support.need("go")
  local command = { "go", "tool", "pprof", "-symbolize=none", ... }
  table.insert(command, source)
  return support.output(support.prefixed({ "env", "PPROF_TMPDIR=" .. support.scratch() }, command))
end

-- The rows of a Table as plain tables.
function M.rows(t)
  local rows = {}
  for row in t:rows() do
    table.insert(rows, row:copy())
  end
  return rows
end

return M
