-- The walk's calls on Tables, rows, column views and stacks, and on what needs no target.
local callback = require("walk").callback
local ffi = require("ffi")
local kperf = require("kperf")
local pool = require("walk.pool")
local support = require("support")

local get, maybe, one_of, pick = pool.get, pool.maybe, pool.one_of, pool.pick

local DERIVED =
  { "func", "inline_func", "module", "file", "line", "data_symbol", "data_region", "cache_line" }
local ENDINGS = { ".csv", ".json", ".folded", ".svg", ".html", ".pb.gz", ".pftrace", ".db", ".data" }

local function nothing() end

local function column(t)
  local derived = pick(DERIVED)
  return pool.chance(0.2) and t:has(derived) and derived or pick(t:names()) or "x"
end

local function index(size)
  return one_of(1, size, math.random(size + 1), math.random(size + 1), 0, size + 1, pool.junk())
end

-- Joins and concatenations would grow without end.
local function small()
  return (get("table") or kperf.table({})):head(40)
end

local function made_rows()
  local rows = {}
  for i = 1, one_of(0, 1, 5, 200) do
    rows[i] = {
      time = i * 1000,
      dur = one_of(1, 1e6, 0 / 0, math.huge, -5),
      tid = i % 3,
      comm = maybe(one_of("a", "b", "", "\27\255"), 0.8),
      addr = ffi.new("uint64_t", -i),
      ok = i % 2 == 0,
    }
  end
  return rows
end

local function condition(t, name)
  local value = #t > 0 and t[math.random(#t)][name] or 1
  return one_of(
    value,
    { value, value },
    { min = value },
    { max = value },
    { match = "a" },
    { except = value }
  )
end

local function shown(value)
  return type(value) == "cdata" and kperf.hex(value) or tostring(value)
end

-- A function that checks that `read` still gives what it gives now. It alone keeps the Table alive.
local function promise(read)
  local before = shown(read())
  return function()
    assert(shown(read()) == before, "wrong answer from a kept row or view")
  end
end

local function key_of(rows)
  local row = #rows > 0 and rows[math.random(#rows)]
  return row and one_of(row.name, row.uid) or "none"
end

local function new_name()
  return "own" .. math.random(30)
end

local function some_address(symbols)
  local main = symbols:address("main") or 0
  return one_of(main, main + math.random(200), kperf.hex(main), math.random(2 ^ 20))
end

local calls = {
  ["walk collect x2"] = function()
    collectgarbage(one_of("collect", "step", "step"), 200)
  end,
  ["walk forget x0.5"] = function()
    pool.forget(one_of("table", "row", "column", "recording", "symbols"))
    collectgarbage()
  end,
  ["kperf.table -> table x3"] = function()
    return made_rows(), maybe({ "time", "dur", "comm" })
  end,
  ["kperf.concat -> table x2"] = function()
    return { small(), small(), maybe(small()) }
  end,
  ["kperf.diff -> table"] = function()
    local t = small()
    return t, one_of(t, small()), column(t), maybe({ level = 0.05, weight = maybe(column(t)) })
  end,
  ["kperf.sql -> table x2"] = function()
    local t = small()
    local query = one_of(
      "SELECT * FROM t",
      'SELECT "NAME", count(*) AS n FROM t GROUP BY 1 ORDER BY 1',
      'SELECT a."NAME" FROM t a, u b LIMIT 50',
      'SELECT * FROM t WHERE "NAME" = :x',
      "DELETE FROM t"
    )
    return query:gsub("NAME", function()
      return column(t)
    end),
      { t = t, u = small() },
      query:find(":x") and { x = 1 }
  end,
  ["kperf.save"] = function()
    return one_of("a.db", "b.db", "a.html", "a.pftrace", "a.data"), { sample = small(), other = small() }
  end,
  ["kperf.hex x0.3"] = function()
    return 4096
  end,
  ["kperf.ns x0.3"] = function()
    return "1.5ms"
  end,
  ["kperf.wall x0.3"] = kperf.now,
  ["kperf.printable x0.3"] = function()
    return "a\27"
  end,

  ["table index -> row x3"] = function(t)
    local row = t[index(#t)]
    return type(row) == "table" and row or nil
  end,
  ["table assign x0.3"] = function(t)
    t[index(#t)] = pool.junk()
  end,
  ["table promise -> promise x2"] = function(t)
    local name, number = column(t), math.random(math.max(#t, 1))
    local holder, key = unpack(one_of({ t[number], name }, { t:col(name), number }), 1, 2)
    return holder and promise(function()
      return holder[key]
    end)
  end,
  ["promise check x3"] = function(check)
    check()
  end,
  ["table:rows -> row_iterator"] = nothing,
  ["row_iterator next -> row"] = function(iterator)
    return iterator(pool.junk())
  end,
  ["table:names x0.3"] = nothing,
  ["table:stats"] = nothing,
  ["table:has x0.3"] = column,
  ["table:unit x0.3"] = column,
  ["table:sum"] = column,
  ["table:col -> column x2"] = column,
  ["table:where -> table x3"] = function(t)
    local name = column(t)
    return one_of(
      { [name] = condition(t, name) },
      callback(function(row)
        pool.put("row", row)
        return row[name] and pool.chance(0.7)
      end)
    )
  end,
  ["table:during -> table"] = small,
  ["table:group -> table x2"] = function(t)
    local aggregate = one_of("sum", "min", "max", "mean", "stddev", "median", "p99", "distinct")
    return one_of(column(t), { column(t), column(t) }, {}), { y = ("%s(%s)"):format(aggregate, column(t)) }
  end,
  ["table:top -> table x2"] = function(t)
    local inclusive = maybe(true)
    return inclusive and "func" or column(t), 5, { weight = maybe(column(t)), inclusive = inclusive }
  end,
  ["table:hist -> table"] = function(t)
    return column(t), maybe({ step = one_of(1e6, "1ms") })
  end,
  ["table:sort -> table"] = function(t)
    return one_of("", "-") .. column(t), maybe(column(t))
  end,
  ["table:head -> table"] = function(t)
    return index(#t)
  end,
  ["table:tail -> table"] = function(t)
    return index(#t)
  end,
  ["table:select -> table x2"] = function(t)
    -- Columns under names that mean something else to the rest of the API.
    return { column(t), [one_of("ip", "stack", "time", "dur", "tid", "addr", "period", "op")] = column(t) }
  end,
  ["table:with -> table x2"] = function(t)
    local name = column(t)
    return one_of("new", "ip", "stack", column(t)),
      callback(function(row)
        return row[name]
      end),
      maybe({ unit = "ns" })
  end,
  ["table:join -> table"] = function(t)
    return one_of(t, small()):head(2), column(t), maybe({ keep = true, suffix = "_b" })
  end,
  ["table:format"] = function(t)
    return { rows = 5, width = maybe(math.random(60)), color = maybe(true), bar = maybe(column(t)) }
  end,
  ["table:print x0.5"] = function()
    return { rows = 3 }
  end,
  ["table:save x4"] = function(t)
    return one_of("a", "b") .. pick(ENDINGS), maybe({ title = "t", weight = maybe(column(t)) })
  end,

  ["row field x2"] = function(row)
    return row[one_of("time", "comm", "ip", "addr", pick(DERIVED), pool.junk())], tostring(row)
  end,
  ["table stack -> stack x2"] = function(t)
    local stack = t:has("stack") and #t > 0 and t[math.random(#t)].stack
    return type(stack) == "userdata" and stack or nil
  end,
  ["row tamper x0.5"] = function(row)
    local key = next(row)
    local number = row[key]
    rawset(row, key, one_of(0, -1, 2 ^ 31, 1.5, 0 / 0, math.huge))
    pcall(row.copy, row)
    rawset(row, key, number)
  end,
  ["row:copy"] = nothing,
  ["column read x2"] = function(view)
    for _ = 1, one_of(1, 100) do
      pcall(function()
        return view[index(#view)]
      end)
    end
    return tostring(view)
  end,
  ["stack:frames"] = nothing,
  ["stack:funcs"] = nothing,
  ["stack compare"] = function(stack)
    return stack == one_of(get("stack"), pool.junk()), tostring(stack)
  end,

  ["kperf.symbols -> symbols x0.5 tame"] = function()
    return one_of(support.workload("server"), "a.db", { pid = require("walk.targets").running_pid() }),
      maybe({ demangle = false })
  end,
  ["symbols:resolve"] = some_address,
  ["symbols:func x0.5"] = some_address,
  ["symbols:data_symbol x0.5"] = some_address,
  ["symbols:address x0.5"] = function()
    return one_of("main", "handle", "Cache::lookup")
  end,
  ["symbols:close x0.2"] = nothing,

  ["kperf.directory -> directory x0.3"] = function()
    return maybe({ cpu = "neoverse-n1", smt = false })
  end,
  ["directory:add_counter x0.5"] = function(directory)
    pcall(directory.add_category, directory, "own")
    local read = callback(os.clock)
    return { name = new_name(), category = "own", read = read, cores = 1, multiplier = 2, class = "delta" }
  end,
  ["directory:add_metric -> metric x0.5"] = function()
    local value = callback(function(counts)
      return type(counts) == "table" and counts["task-clock"]
    end)
    return { name = new_name() .. "m", events = { "task-clock" }, value = value, unit = "ns" }
  end,
  ["directory:add_category x0.3"] = function()
    return { name = one_of("own", new_name()), description = "Own." }
  end,
  ["directory:add_device x0.2"] = function()
    return { name = new_name(), cores = 2 }
  end,
  ["directory:add_set x0.2"] = function()
    return { name = new_name(), count = 2 }
  end,
  ["metric value x0.3"] = function(metric)
    return metric.value(pool.spoil({ ["task-clock"] = 1, dur = 1 }))
  end,
}

for one, all in pairs({ device = "devices", category = "categories", set = "sets", metric = "metrics" }) do
  calls[("directory:%s -> table x0.1"):format(all)] = nothing
  calls[("directory:%s x0.2"):format(one)] = function(directory)
    return key_of(directory[all](directory))
  end
end
calls["directory:counters -> table x0.03"] = nothing
calls["directory:counter x0.2"] = function()
  return one_of("task-clock", new_name(), math.random(100))
end

return calls
