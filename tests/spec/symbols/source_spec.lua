local binaries = require("support.binaries")
local support = require("support")

local PROGRAM = binaries.spinner("hot") .. "int main(void) { hot(50); }\n"

-- Records a program to a.data and a.db, and gives its directory.
local function recorded(compiler)
  support.need(compiler)
  local directory = binaries.directory({ ["case.c"] = PROGRAM })
  binaries.shell(directory, "sed s/volatile/older/ case.c > older.c")
  binaries.shell(directory, compiler .. " -O1 -gdwarf-5 -Wl,--build-id case.c -o case")
  support.output({ support.binary, "profile", "-o", "a.data", "-o", "a.db", "--", "./case", cwd = directory })
  return directory
end

local function assert_shown(is_shown, directory, warning)
  for _, file in ipairs({ "a.data", "a.db" }) do
    local result = support.run({ support.binary, "annotate", "hot", "-i", file, cwd = directory })
    assert.equal(0, result.status, result.stderr)
    assert.equal(is_shown, result.stdout:find("int i = 0", 1, true) ~= nil, file)
    assert.equal(not is_shown, result.stderr:find(warning or "has changed since") ~= nil, result.stderr)
  end
end

describe("source text", function()
  it("goes by its checksum where DWARF has one", function()
    local directory = recorded("clang")
    binaries.shell(directory, "touch case.c")
    assert_shown(true, directory)
    binaries.shell(directory, "cp older.c case.c; touch -d '1 hour ago' case.c")
    assert_shown(false, directory)
  end)

  for _, change in ipairs({ "cp older.c case.c", "mv older.c case.c" }) do
    it("goes by the times otherwise, and is left out after " .. change, function()
      local directory = recorded("gcc")
      assert_shown(true, directory)
      binaries.shell(directory, change)
      assert_shown(false, directory)
    end)
  end

  it("is left out of the report as well", function()
    local directory = recorded("gcc")
    local script = 'kperf.open("a.data"):table("sample"):save("a.html", { source = true })'
    assert.not_matches("is not shown", support.kperf({ "-e", script, cwd = directory }).stderr)
    binaries.shell(directory, "cp older.c case.c")
    assert.matches("case.c is not shown", support.kperf({ "-e", script, cwd = directory }).stderr)
  end)

  it("is left out of a .db's listing once the program is rebuilt", function()
    local directory = recorded("gcc")
    binaries.shell(directory, "sed -i s/50000/60000/ case.c; gcc -O1 -g -Wl,--build-id case.c -o case")
    local result = support.run({ support.binary, "annotate", "hot", "-i", "a.db", cwd = directory })
    assert.matches("is not here to check it against", result.stderr)
    assert.is_nil(result.stdout:find("60000"))
  end)
end)
