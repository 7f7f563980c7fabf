local probing = require("support.probing")
local support = require("support")

local PROBED = probing.PROBED

local function example(name, arguments)
  probing.need_bpf()
  local path = support.root .. "/scripts/examples/" .. name .. ".lua"
  assert.is_true(select(2, support.read(path):gsub("\n", "")) < 25)
  local result = support.kperf(support.prefixed({ path }, arguments))
  assert.same({ 0, "" }, { result.status, result.stderr })
  return result.stdout
end

describe("the example of", function()
  it("system calls by process", function()
    assert.matches(
      "probed +%d+ +6,%d%d%d ",
      example("syscalls_by_process", { "--", PROBED, "keys", 3000, 1 })
    )
  end)

  it("system calls by process leaves the host out of the whole machine #guest", function()
    support.need_guest("probing the whole machine")
    local path = support.root .. "/scripts/examples/syscalls_by_process.lua"
    local host = support.spawn({ support.binary, path, "-a", "--", PROBED, "keys", 3000, 1 })
    local output = host:finish().stdout
    assert.matches("probed +%d+ +6,%d%d%d ", output)
    assert.not_matches("kperf%S* +" .. host.pid .. " ", output)
  end)

  it("read latency", function()
    local command = { "--", "dd", "if=/dev/zero", "of=/dev/null", "count=500", "status=none" }
    assert.matches("\ndd +50%d .*comm=dd\n.*█", example("read_latency", command))
  end)

  it("run-queue latency #guest", function()
    assert.matches("comm=sleep\n.*█", example("run_queue_latency", { "--", "sleep", "0.01" }))
  end)

  it("allocation sizes by stack", function()
    local directory = probing.own_libc()
    local output = example(
      "allocations",
      { directory .. "/libc.so.6", "--", "env", "LD_LIBRARY_PATH=" .. directory, PROBED, "calls", 100 }
    )
    assert.matches("100 +488 KiB [^\n]* malloc < allocate_large < main", output)
  end)

  it("a USDT probe", function()
    assert.matches("ada +3\nbrian +2", example("usdt", { "shop:sale", "--", PROBED, "calls", 5 }))
  end)

  it("a kernel struct's field", function()
    assert.matches(
      " sh +%S+/probed +3\n",
      example("kernel_struct", { "--", "sh", "-c", PROBED .. " calls 0; :" })
    )
  end)

  it("cycles by request type #guest", function()
    local arguments = { "--", PROBED, "requests", 10 }
    arguments =
      support.prefixed({ "handle_request", not support.in_guest and "page-faults" or nil }, arguments)
    assert.matches("\nbig +10 .*\nsmall +10 ", example("cycles_by_request", arguments))
  end)

  it("a probe that fires a trigger", function()
    local output = example("probe_trigger", { "--", PROBED, "keys", 1000, 200 })
    assert.matches("^%d%d%d%d+ calls failed within 100 ms\nfunc ", output)
  end)
end)
