local kperf = require("kperf")
local machines = require("support.machines")
local spe = require("support.spe")
local support = require("support")

-- The rows of a source, on a machine whose CPU 0 is in node 3, and all others in node 1.
local function on_two_nodes(open, options)
  local machine = require("kperf.internal.directory.machine")
  local root, real =
    machines.build({
      files = {
        ["sys/devices/system/node/node1/cpulist"] = "1-4095",
        ["sys/devices/system/node/node2/cpulist"] = "",
        ["sys/devices/system/node/node3/cpulist"] = "0",
      },
    }), machine.nodes
  require("kperf.native.events").set_root(root)
  local nodes = real()
  machines.leave()
  machine.nodes = function()
    return nodes
  end
  options.target = kperf.launch(spe.phases("load:30"))
  local source = open(options)
  machine.nodes = real
  return source:collect()
end

local function assert_nodes(rows)
  assert.is_true(#rows > 0)
  for row in rows:group({ "cpu", "node" }):rows() do
    assert.equal(row.cpu == 0 and 3 or 1, row.node)
  end
  assert.equal(#rows:where({ cpu = 0 }), #rows:where({ node = 3 }))
end

local function assert_kept(rows, open)
  assert_nodes(rows)
  for _, extension in ipairs({ "db", "data" }) do
    local path = support.scratch() .. "/rows." .. extension
    rows:save(path)
    assert_nodes(open({ target = kperf.open(path) }):collect())
  end
end

describe("`node`", function()
  teardown(spe.unplug)

  it("is that of a sample's CPU, also in files", function()
    local rows = on_two_nodes(kperf.sample, { event = "cpu-clock" })
    assert_kept(rows, kperf.sample)
    support.need("perf")
    local path = support.scratch() .. "/perf.data"
    rows:save(path)
    assert.matches(
      "node3 cpu list : 0\n",
      support.output({ "perf", "report", "--header-only", "-I", "-i", path })
    )
  end)

  it("is that of an SPE record's CPU #guest", function()
    spe.plug()
    assert_kept(on_two_nodes(kperf.spe, {}), kperf.spe)
  end)
end)
