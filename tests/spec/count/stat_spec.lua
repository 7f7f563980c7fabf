local cjson = require("cjson")
local counting = require("support.counting")
local support = require("support")

local function stat(arguments)
  return support.kperf(support.prefixed({ "stat" }, arguments))
end

local function objects(text)
  local list = {}
  for line in text:gmatch("{[^\n]*") do
    table.insert(list, cjson.decode(line))
  end
  return list
end

describe("stat", function()
  local kept
  lazy_setup(function()
    kept = counting.keep_tracepoint()
  end)
  lazy_teardown(function()
    return kept and kept:close()
  end)

  it("prints the usual events, and ends as the command did", function()
    local result = stat({ "--", "sh", "-c", "exit 3" })
    assert.equal(3, result.status)
    assert.matches("%d%.%d%d msec +task%-clock +# +[%d.]+ CPUs utilized", result.stdout)
    assert.matches("[1-9]%d* +page%-faults", result.stdout)
    assert.matches("%d seconds elapsed", result.stdout)
    assert.is_nil(result.stdout:find(" 0 +cycles"))
  end)

  it("groups digits", function()
    counting.need_root()
    local result = stat({ "-e", counting.CALL, "--", counting.program, "family", 1, 0 })
    assert.matches(" 2,777 +" .. counting.CALL .. "\n", result.stdout)
  end)

  it("counts the page faults that perf stat does", function()
    support.need("perf")
    -- Starting a process takes a varying number, so most are made on purpose.
    local command = { "--", "sh", "-c", '"$0" 1000 & "$0" 1000; wait', support.workload("touch_pages") }
    local theirs = support.run(support.prefixed({ "perf", "stat", "-x,", "-e", "faults:u" }, command))
    local ours = stat(support.prefixed({ "--json", "-e", "faults:u" }, command))
    local expected = tonumber(theirs.stderr:match("(%d+),,faults"))
    assert.near(expected, objects(ours.stdout)[1].value, expected * 0.05)
  end)

  it("prints CSV by thread", function()
    counting.need_root()
    local result =
      stat({ "-x;", "--per-thread", "-e", counting.CALL, "--", counting.program, "family", 1, 0 })
    assert.matches("\npid;tid;comm;value;unit;event;coverage\n", result.stdout)
    assert.matches("\n%d+;%d+;worker%-0;2000;;" .. counting.CALL .. ";1\n", result.stdout)
  end)

  it("keeps a thread's name text", function()
    local script = [[printf '=a,"b"\033' > /proc/self/comm]]
    local result = stat({ "--csv", "--per", "thread", "-e", "faults", "--", "sh", "-c", script })
    assert.is_truthy(result.stdout:find([[,"'=a,""b""\x1b",]], 1, true))
  end)

  it("prints intervals that add up, and saves their rows", function()
    counting.need_root()
    local path = support.scratch() .. "/rows.json"
    local script = counting.program .. " family 8 50 >&2"
    local result = stat({ "-j", "-I", "1", "-e", counting.CALL, "-o", path, "--", "sh", "-c", script })
    local lines, saved, sum = objects(result.stdout), cjson.decode(support.read(path)), 0
    for i, line in ipairs(lines) do
      assert.equal(saved[i][counting.CALL], line.value)
      assert.is_true(i == 1 or line.time > lines[i - 1].time)
      sum = sum + line.value
    end
    -- The shell asks for its parent's id too.
    assert.near(select(2, counting.claims(result.stderr)), sum, 2)
  end)

  it("gives the mean of repeated runs, with its confidence interval", function()
    counting.need_root()
    -- The runs make 1, 2 and 3 calls of chdir.
    local script = 'echo >> "$0"; while read line; do cd /; done < "$0"'
    local runs = support.scratch() .. "/runs"
    local result = stat({ "-j", "-r", "3", "-e", "syscalls:sys_enter_chdir", "--", "sh", "-c", script, runs })
    local line = objects(result.stdout)[1]
    assert.equal(2, line.value)
    assert.near(4.303 / math.sqrt(3), line.ci95, 1e-6)
  end)

  it("ends as a repeated command that failed did", function()
    local result = stat({ "-r", "2", "--", "false" })
    assert.equal(1, result.status)
    assert.matches("Means of 2 runs", result.stdout)
  end)

  it("refuses what makes no sense before it runs anything", function()
    local mark = support.scratch() .. "/ran"
    for _, wrong in ipairs({
      { "-r", "0" },
      { "-r", "2", "-I", "1s" },
      { "--csv", "-j" },
      { "--per", "die" },
      { "-I", "x" },
    }) do
      assert.equal(2, stat(support.prefixed(wrong, { "--", "touch", mark })).status)
    end
    assert.equal(1, stat({ "-e", "no-such-event", "--", "touch", mark }).status)
    assert.is_false(support.exists(mark))
  end)
end)
