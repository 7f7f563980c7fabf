-- Stacks made of names, and the questions that can be asked of any stack.
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local function stack(text)
  local frames = {}
  for name in text:gmatch("[^;]+") do
    local func, line = name:match("^(.-):(%d+)$")
    local inlined = name:match("^%((.*)%)$")
    table.insert(
      frames,
      1,
      inlined and { func = inlined, inlined = true }
        or func and { func = func, line = tonumber(line) }
        or name
    )
  end
  return kperf.stack(frames)
end

-- From { "main;(inlined);leaf:LINE", period }.
local function profile(list)
  local rows = {}
  for i, row in ipairs(list) do
    rows[i] = { id = i, stack = row[1] and stack(row[1]) or nil, period = row[2] }
  end
  return kperf.table(rows)
end

local function listed(t, ...)
  local list = {}
  for row in t:rows() do
    local cells = {}
    for i, name in ipairs({ ... }) do
      cells[i] = tostring(row[name])
    end
    table.insert(list, table.concat(cells, " "))
  end
  return table.concat(list, ", ")
end

local function folded(t)
  local path = support.scratch() .. "/a.folded"
  t:save(path, { weight = "period" })
  return support.read(path)
end

describe("a stack of names", function()
  local calls = profile({
    { "main;parse;lex", 10 },
    { "main;walk;walk;walk;emit", 20 },
    { "main;(step);walk;(visit);emit", 30 },
    { "main;walk", 15 },
    { false, 25 },
  })

  it("has what its frames were given, and equals one made alike", function()
    local made = kperf.stack({
      { func = "inner", file = "a.h", line = 3, inlined = true },
      { func = "outer", module = "app", file = "a.c", line = 9, ip = 0x401000, vaddr = 0x1000 },
      { func = "main", lang = "lua" },
    })
    assert.equal("main;outer", tostring(made))
    assert.equal("lua", made:frames()[3].lang)
    assert.is_true(made == kperf.stack(made:frames()))
    assert.is_false(stack("a;b") == stack("b;a"))
    local t = kperf.table({ { anything = made } })
    assert.equal("outer inner app a.h 3", listed(t, "func", "inline_func", "module", "file", "line"))
    local frame = storage.reloaded(t)[1].anything:frames()[2]
    assert.same({ "outer", "app", "a.c", 9 }, { frame.func, frame.module, frame.file, frame.line })
    assert.same({ "0x401000", "0x1000" }, { kperf.hex(frame.ip), kperf.hex(frame.vaddr) })
  end)

  it("is saved and read back", function()
    local expected = "main;parse;lex 10\nmain;walk 15\nmain;walk;emit 30\nmain;walk;walk;walk;emit 20\n"
    assert.equal(expected, folded(calls:head(4)))
    assert.equal(expected, folded(storage.reloaded(calls:head(4))))
  end)

  it("is refused unless each frame has a function", function()
    support.raises("usage", "each frame of kperf.stack", kperf.stack, { "a", 5 })
    support.raises("usage", "func", kperf.stack, { { line = 1 } })
    support.raises("usage", "lnie", kperf.stack, { { func = "a", lnie = 1 } })
  end)

  it("is found by any of its functions", function()
    local function ids(condition)
      return listed(calls:where({ stack = condition }), "id")
    end
    assert.equal("2, 3, 4", ids({ contains = "walk" }))
    assert.equal("1, 3", ids({ contains = { "lex", "visit" } }))
    assert.equal("", ids({ contains = "wal" }))
    assert.equal("2, 3", ids({ match = "^e" }))
    assert.equal("1, 5", ids({ except = "walk" }))
    assert.equal("4", ids({ contains = "walk", except = { match = "^e" } }))
    support.raises("usage", "needs contains", ids, "walk")
    support.raises("usage", "min", ids, { min = "a" })
  end)

  it("gives callers and callees, once for a recursion and with inlined functions", function()
    local columns = { "func", "count", "weight", "percent" }
    assert.equal("main 2 35 35, step 1 30 30, walk 1 20 20", listed(calls:callers("walk"), unpack(columns)))
    assert.equal("visit 1 30 30, emit 1 20 20, walk 1 20 20", listed(calls:callees("walk"), unpack(columns)))
    assert.equal("walk 30", listed(calls:callers("visit"), "func", "weight"))
    assert.equal("main 6", listed(calls:callers("walk", 1, { weight = "id" }), "func", "weight"))
    assert.same({ 0, 0 }, { #calls:callers("main"), #calls:callees("absent") })
    support.raises("usage", "no stacks", calls.callers, calls:select("id"), "walk")
  end)

  it("is ranked with those that print alike, but grouped by its lines", function()
    local t = profile({ { "main:1;f:5", 1 }, { "main:1;g:9", 4 }, { "main:2;f:6", 2 }, { "main:1;f:7", 3 } })
    assert.equal("main;f 3 6 7, main;g 1 4 9", listed(t:top("stack"), "stack", "count", "weight", "line"))
    assert.equal("main;f 3, main;g 1", listed(t:hist("stack"), "stack", "count"))
    assert.equal(2, #t:top({ "func", "stack" }))
    assert.equal(2, #kperf.diff(t, t, "stack"))
    assert.equal(4, #t:group("stack"):top("line"))
    local summary = require("kperf.trace.summary").new({ sections = { { title = "Stacks", by = "stack" } } })
    summary:add(t:select({ "stack", dur = "period" }))
    assert.equal(1, select(2, summary:format():gsub("f < main", "")))
  end)
end)

describe("a stack of names in a perf.data", function()
  it("is warned of, since it loses them", function()
    local code = 'kperf.table({ { stack = kperf.stack({ "leaf", "main" }) } }):save(%q)'
    local result = support.kperf({ "-e", code:format(support.scratch() .. "/named.data") })
    assert.matches('without names such as "leaf"', result.stderr)
  end)
end)

describe("t:during", function()
  it("takes one row", function()
    local t = kperf.table({ { 5, 1 }, { 10, 1 }, { 12, 2 }, { 15, 1 } }, { "time", "tid" })
    assert.equal("10", listed(t:during(kperf.table({ { time = 10, dur = 5, tid = 1 } })[1]), "time"))
    assert.equal("10, 12", listed(t:during({ time = 10, dur = 5 }), "time"))
    support.raises("usage", "needs `time` and `dur`", t.during, t, t[1])
  end)
end)

describe("the `func` of a stack", function()
  it("is the caller of glibc's cancellation helpers, which stay in the stack", function()
    local rows = profile({
      { "main;read:7;__syscall_cancel;__internal_syscall_cancel", 1 },
      { "main;poll:9;__syscall_cancel;__internal_syscall_cancel;__syscall_cancel_arch", 1 },
      { nil, 1 },
      { "main;__syscall_cancel;handler:3", 1 },
      { "__internal_syscall_cancel", 1 },
    })
    local seen = {}
    for row in rows:rows() do
      table.insert(seen, ("%s:%s"):format(row.func, row.line))
    end
    assert.same({ "read:7", "poll:9", "nil:nil", "handler:3", "__internal_syscall_cancel:nil" }, seen)
    assert.equal(4, #rows[1].stack:funcs())
  end)
end)
