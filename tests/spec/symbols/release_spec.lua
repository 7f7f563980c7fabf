local binaries = require("support.binaries")
local support = require("support")

-- Reads a source in a loop until it has seen the deleted programs open, and then closed again.
local WATCHER = [[
  local function held()
    local list = assert(io.popen("ls -l /proc/$PPID/fd 2>&1 | grep -c '/copy[0-9]* (deleted)'"))
    local count = list:read("*n")
    list:close()
    return count
  end
  local source, most = kperf.sample({ event = "cpu-clock", hz = 2000, stack = true }), 0
  SETUP
  for rows in LOOP do
    rows:top("func")
    most = math.max(most, held())
    if most > 0 and held() == 0 then
      print("released")
      break
    end
  end
]]

describe("the files of programs that have exited", function()
  for what, parts in pairs({
    ["a window"] = {
      SETUP = "",
      LOOP = 'require("kperf.top").windows(source, { every = "200ms", window = "400ms" })',
    },
    ["batches that go to a .db"] = { SETUP = 'source:record("a.db")', LOOP = 'source:batches("200ms")' },
  }) do
    it("are closed once they have left " .. what, function()
      support.need("gcc")
      local directory =
        binaries.directory({ ["case.c"] = binaries.spinner("hot") .. "int main(void) { hot(10); }" })
      binaries.shell(directory, "gcc -O1 case.c -o case")
      local job = "for i in 1 2 3 4 5; do cp case copy$i; ./copy$i; rm copy$i; done; exec sleep 20"
      local result =
        support.kperf({ "-e", (WATCHER:gsub("%u+", parts)), "--", "sh", "-c", job, cwd = directory })
      assert.equal("released\n", result.stdout, result.stderr)
    end)
  end
end)
