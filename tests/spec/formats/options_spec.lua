-- What a path's name says of its format, and the options that only some formats use.
local kperf = require("kperf")
local support = require("support")

local ROWS = 'local rows = kperf.table({ { size = 7, stack = kperf.stack({ "f", "main" }) } })\n'

describe("a path", function()
  it("names a format by its longest extension, in any letter case", function()
    local found = {}
    for _, path in ipairs({ "a.b.DB", "a.pb.gz", "a.gz", "a.db/", "a.db/b" }) do
      table.insert(found, kperf.tool.format(path) or false)
    end
    assert.same({ ".db", ".pb.gz", false, false, false }, found)
  end)

  it("keeps a package's extension whole when captures are numbered", function()
    local script = [[
      require("kperf").register_format(".rows.txt", { save = function() end })
      print(require("kperf.trigger.archive").open(arg[1] .. "/hit.rows.txt", 1):add(function() end))]]
    local directory = support.scratch()
    local path = support.write(directory .. "/number.lua", script)
    assert.equal(directory .. "/hit-1.rows.txt\n", support.output({ support.binary, path, directory }))
  end)
end)

describe("`title` and `weight`", function()
  local function stderr_of(extension)
    local save = ('rows:save("%s/a%s", { title = "t", weight = "size" })'):format(
      support.scratch(),
      extension
    )
    return support.kperf({ "-e", ROWS .. save }).stderr
  end

  it("get a warning from a format that has no use for them", function()
    assert.equal("", stderr_of(".svg"))
    assert.matches('"title" has no effect on .csv.*"weight" has no effect on .csv', stderr_of(".csv"))
    assert.not_matches('"weight"', stderr_of(".folded"))
    assert.not_matches('"title"', stderr_of(".parquet"))
    assert.matches("cannot change a compiler's profile", stderr_of(".fdata"))
  end)

  it("go from a tool only to the outputs that use them", function()
    local directory = support.scratch()
    local script =
      'kperf.tool.new({ about = "", shared = "output" }):save(rows, { title = "t", weight = "size" })'
    local tool = support.write(directory .. "/tool.lua", 'local kperf = require("kperf")\n' .. ROWS .. script)
    local result = support.kperf({ tool, "-o", directory .. "/a.csv", "-o", directory .. "/a.folded" })
    assert.equal("", result.stderr)
    assert.equal("main;f 7\n", support.read(directory .. "/a.folded"))
    assert.matches("size", support.read(directory .. "/a.csv"))
  end)
end)
