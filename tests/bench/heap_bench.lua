local bench = require("bench")
local support = require("support")

local LEAKED_MIB = 5000000 / 100 * 200 / 2 ^ 20

bench.case("A leak among 5M allocations", function()
  support.need("heaptrack")
  local job, directory = { support.workload("allocs"), "leak", "5000000" }, support.scratch()
  local saved = directory .. "/leaks.db"
  local alone, ours, peer = bench.race({
    { name = "alone", command = job },
    { name = "kperf-lua heap", command = support.prefixed({ support.binary, "heap", "--leaks", "--" }, job) },
    {
      name = "heaptrack",
      command = support.prefixed({ "heaptrack", "-o", directory .. "/heaptrack" }, job),
      version = { "heaptrack", "--version" },
    },
    repeats = 5,
  })
  for _, figure in ipairs({ "wall", "cpu" }) do
    local share = (ours[figure] - alone[figure]) / (peer[figure] - alone[figure])
    bench.figure(("added %s time, as a share of heaptrack's"):format(figure), share, { at_most = 0.5 })
  end
  support.output(support.prefixed({ support.binary, "heap", "--leaks", "-o", saved, "--" }, job))
  local found = require("kperf").open(saved):table():where({ func = "leak" }):sum("bytes") / 2 ^ 20
  bench.figure(
    "error in the leak's size",
    100 * math.abs(found / LEAKED_MIB - 1),
    { unit = "%", at_most = 20 }
  )
end)
