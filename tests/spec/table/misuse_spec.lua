local ffi = require("ffi")
local kperf = require("kperf")
local support = require("support")

local METHODS = {
  "col",
  "unit",
  "where",
  "group",
  "top",
  "hist",
  "sum",
  "sort",
  "head",
  "tail",
  "select",
  "with",
  "join",
  "format",
  "stats",
}

describe("a Table given arguments at random", function()
  it("gives a result or a kperf error, and nothing else", function()
    local process = kperf.launch({ support.workload("call_shapes") })
    local samples =
      kperf.sample({ target = process, event = "page-faults:u", period = 50, stack = true }):collect()
    local mixed = kperf.table({
      { count = 2, dur = 0 / 0, comm = "", ip = ffi.new("uint64_t") - 1, flag = true },
      { count = -1, dur = -1e300, time = ffi.new("int64_t", -5) },
      { dur = math.huge },
    })
    local tables = { samples, samples:head(0), mixed, mixed:tail(1), kperf.table({}) }
    local words = {}
    for word in
      ("count dur comm ip flag time stack func line -dur 1ms sum(dur) p50(ip) max(comm) distinct(stack)"):gmatch(
        "%S+"
      )
    do
      table.insert(words, word)
    end
    local keys = {
      "min",
      "max",
      "match",
      "except",
      "weight",
      "inclusive",
      "step",
      "keep",
      "width",
      "rows",
      "bar",
      unpack(words, 1, 9),
    }
    local others = {
      0,
      1,
      -1,
      0.5,
      40,
      2 ^ 63,
      0 / 0,
      math.huge,
      true,
      false,
      "",
      "a\0b",
      ffi.new("int64_t", -1),
      mixed[1].ip,
      tostring,
    }

    local function pick(list)
      return list[math.random(#list)]
    end
    local function value(depth)
      local kind = math.random(depth > 2 and 5 or 10)
      if kind <= 5 then
        return pick(kind <= 3 and words or others)
      elseif kind == 6 then
        return pick(tables)
      end
      local made = {}
      for i = 1, math.random(0, 2) do
        made[kind <= 8 and i or pick(keys)] = value(depth + 1)
      end
      return made
    end

    math.randomseed(1)
    local results = 0
    for _ = 1, 20000 do
      local t, method = pick(tables), pick(METHODS)
      local ok, result = pcall(t[method], t, unpack({ value(1), value(1), value(1) }, 1, math.random(0, 3)))
      assert(ok or type(result) == "table", ("t:%s raised %s"):format(method, result))
      if ok and getmetatable(result) == "kperf.Table" then
        results = results + 1
        assert.is_string(result:format({ rows = 3, width = 40 }))
        tables[math.min(#tables + 1, 6 + results % 5)] = result:head(50)
      end
    end
    assert.is_true(results > 1000)
  end)
end)

describe("the error for a wrong argument", function()
  it("does not print a Table's rows", function()
    local t = kperf.table({ { x = 1 } })
    support.raises("usage", "at least 0, not a Table", t.head, t, t)
  end)

  it("names the option that is no duration", function()
    local function refused(name, open, options)
      options[name] = "soon"
      support.raises("usage", ('option "%s" of'):format(name), open, options)
    end
    refused("min_dur", require("kperf.trace.locks").open, {})
    refused("min_dur", require("kperf.trace.sched").open, {})
    refused("stall", require("kperf.trace.tcp").open, {})
    support.raises(
      "usage",
      'option "each" of',
      require("kperf.compare").samples,
      "true",
      "true",
      { each = "soon" }
    )
  end)
end)
