-- What users type after --only.
local kperf = require("kperf")
local support = require("support")

describe("--only", function()
  local path

  before_each(function()
    path = support.scratch() .. "/rows.db"
    local rows = {}
    for i, comm in ipairs({ "perl", "sqlite3", "sqlite3", "a-very-long-pro", "red\27[31m" }) do
      rows[i] = { time = i, tid = i, comm = comm, period = 1, stack = kperf.stack({ "in_" .. i, "main" }) }
    end
    kperf.save(path, { sample = kperf.table(rows) })
  end)

  local function run(tool, ...)
    local arguments = { tool, "-i", path }
    for _, only in ipairs({ ... }) do
      table.insert(arguments, "--only=" .. only)
    end
    local result = support.kperf(arguments)
    assert.equal(0, result.status, result.stderr)
    return result
  end

  for _, tool in ipairs({ "profile", "top" }) do
    it("of " .. tool .. " says that a value matched no row, and what the rows have", function()
      local stderr = run(tool, "comm=Perl").stderr
      assert.matches('--only comm=Perl matched no row\n  did you mean "perl"?', stderr, 1, true)
      assert.matches('most frequent: "sqlite3", "a-very', stderr, 1, true)
      assert.not_matches("\27", stderr, 1, true)
      assert.not_matches("matched no row", run(tool, "comm=perl").stderr)
    end)
  end

  it("of annotate says so too, beside its error", function()
    local stderr = support.kperf({ "annotate", "-i", path, "--only", "comm=Perl" }).stderr
    assert.matches('matched no row\n  did you mean "perl".*no samples to annotate', stderr)
  end)

  it("blames only the value that no row has", function()
    local stderr = run("profile", "comm=perl", "tid=9", "stack=nothing").stderr
    assert.matches("stack=nothing matched no row\n.*tid=9 matched no row\n", stderr)
    assert.not_matches("comm=", stderr)
    assert.not_matches("matched no row", run("profile", "comm=perl", "tid=2").stderr)
    assert.matches("not a list", run("profile", "comm=perl,sqlite3").stderr)
  end)

  it("of when says that the rows that it tests never had the value", function()
    local function when(only)
      local arguments = { "when", "faults > 0", "--record", "none", "--only", only }
      return support.kperf(support.prefixed(arguments, { "--", "sleep", "0.01" })).stderr
    end
    assert.matches('comm=slep matched no row\n  did you mean "sleep"', when("comm=slep"), 1, true)
    assert.not_matches("matched no row", when("comm=sleep"))
  end)

  it("takes == for =", function()
    assert.matches("^2 samples", run("profile", "comm == sqlite3").stdout)
  end)

  it("finds a thread by a name of which the kernel keeps only 15 bytes", function()
    assert.matches("^1 sample", run("profile", "comm=a-very-long-program-name").stdout)
    assert.matches("^1 sample", run("profile", "comm=a-very-long-program*").stdout)
    assert.matches("^0 samples", run("profile", "comm=a-very-long").stdout)
  end)
end)
