local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")
local waits = require("support.waits")

local PROGRAM = support.workload("queries")
local START, DONE = "usdt::postgresql:query__start", "usdt::postgresql:query__done"

local function status(e)
  return { status = bpf.cast("int", e.ret) }
end

local function run(...)
  waits.need_root()
  return support.output({ support.binary, ... })
end

describe("fields and results of spans", function()
  it("belong to their own call, and are nil where the probe failed #guest", function()
    local function fields(e)
      return { sql = bpf.ustr(e.text), id = e.id }
    end
    local rows = waits.trace("spans", { call = "answer", fields = fields, results = status }, { PROGRAM })
    assert.equal(20, #rows)
    for id = 1, #rows do
      local sql = ("SELECT * FROM %s WHERE id = %d"):format(id % 10 == 0 and "orders" or "users", id)
      assert.same(id == 7 and { -7 } or { -id, id, sql }, { rows[id].status, rows[id].id, rows[id].sql })
    end
  end)

  it("follow recursion", function()
    local function fields(e)
      return { level = e.level }
    end
    local rows = waits.trace("spans", { call = "nest", fields = fields, results = status }, { PROGRAM })
    assert.same({ 3, 2, 1, 0 }, waits.values(rows, "level"))
    assert.same({ 9, 4, 1, 0 }, waits.values(rows, "status"))
  end)

  it("are taken at tracepoints #guest", function()
    local rows = waits.trace("spans", {
      from = "tracepoint:syscalls:sys_enter_write",
      to = "tracepoint:syscalls:sys_exit_write",
      fields = function(e)
        return { asked = e.count }
      end,
      results = function(e)
        return { written = e.ret }
      end,
    }, { "sh", "-c", "echo a; echo bb; echo ccc" })
    assert.same({ { 2, 3, 4 }, { 2, 3, 4 } }, { waits.values(rows, "asked"), waits.values(rows, "written") })
  end)

  it("name the request that hangs", function()
    local source, process, printed = waits.start("spans", {
      call = "answer",
      fields = function(e)
        return { sql = bpf.ustr(e.arg1) }
      end,
      results = status,
    }, { PROGRAM, "hang" })
    repeat
      kperf.sleep("5ms")
    until printed() ~= ""
    local row = source:stop():collect()[1]
    process:close()
    assert.same({ true, "hang" }, { row.unfinished, row.sql, row.status })
  end)

  it("refuse what cannot be a column", function()
    waits.need_root()
    for wanted, value in pairs({ ["must return a table"] = 1, ['column "dur" already'] = { dur = 1 } }) do
      local function fields()
        return value
      end
      support.raises("usage", wanted, waits.start, "spans", { call = "answer", fields = fields }, { PROGRAM })
    end
  end)

  it("rest on maps that refuse a field which only some firings have", function()
    waits.need_root()
    local slot, process = bpf.per_thread(), kperf.launch({ PROGRAM })
    local function fields(e)
      return { first = e.text and 1, id = e.id }
    end
    support.raises("usage", '"first" of this value may be nil', bpf.on, "uprobe::answer", function(e)
      slot:set(fields(e))
    end, { target = process })
    process:close()
  end)

  it("let slow name and group queries, live and on a recording", function()
    local db = support.scratch() .. "/run.db"
    local live = run("slow", "--from", START, "--to", DONE, "--over", "59ms", "-o", db, "--", PROGRAM)
    for _, printed in ipairs({ live, run("slow", "--over", "59ms", "-i", db) }) do
      assert.matches("The slowest:\n.*FROM orders WHERE id = 20.*\nBy sql:", printed)
      assert.matches("\n +2 +2 [^\n]* SELECT %* FROM orders WHERE id = %?\n", printed)
      assert.matches("\n +17 [^\n]* SELECT %* FROM users WHERE id = %?\n", printed)
    end
    assert.matches(
      "dur = [%d.]+ ms, tid %d+, sql SELECT",
      run("when", "dur > 59ms", "--record", "none", "-i", db)
    )
  end)

  it("let when record rows that belong to no thread", function()
    local path = support.scratch() .. "/hit.db"
    local printed = run(
      "when",
      "dur > 59ms",
      "--call",
      "answer",
      "--limit",
      "1",
      "--record",
      "tcp,execs",
      "-o",
      path,
      "--",
      PROGRAM
    )
    assert.matches("tcp: 0 rows before it began, 0 during it\nexecs: .*\nsaved ", printed)
  end)

  it("are in slow's .db after a kill", function()
    waits.need_root()
    local path = support.scratch() .. "/all.db"
    local child = support.spawn({
      support.binary,
      "slow",
      PROGRAM .. ":answer",
      "--field",
      "id=e.id",
      "-o",
      path,
      "--",
      "sh",
      "-c",
      '"$0"; sleep 600',
      PROGRAM,
    })
    local function replay()
      return support.kperf({ "slow", "--over", "59ms", "-i", path }).stdout:match("^20 calls of .*By id:")
    end
    support.wait_until(replay, "all calls in the file")
    child:kill("KILL")
    child:finish()
    assert.is_string(replay())
  end)

  it("say what an expression can use", function()
    waits.need_root()
    local result = support.kperf({ "slow", "answer", "--field", "sql=str(arg0)", "--", PROGRAM })
    assert.matches("has no variable `str`\n[^\n]*bpf.ustr%(e.arg1%)", result.stderr)
  end)

  it("let when catch a slow call, and show what it waited for", function()
    waits.need_root()
    local path = support.scratch() .. "/hit.db"
    local printed = support.output({
      "sh",
      "-c",
      [["$0" when 'dur > 59ms and id > 15' --call answer --field id=e.id --record offcpu -o "$1" -- "$2"]],
      support.binary,
      path,
      PROGRAM,
    })
    assert.matches("^hit 1 at [%d:]+: dur = [%d.]+ ms, id = 20, .*during it\n.*sleeping.*\n1 hit\n$", printed)
    assert.equal(20, kperf.open((path:gsub("%.db$", "-1.db"))):table("spans")[1].id)
  end)
end)
