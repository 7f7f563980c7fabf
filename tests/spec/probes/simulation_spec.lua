local support = require("support")

-- A user's library, and its test.
local SCRIPT = [[
  local bpf, testing = require("kperf.bpf"), require("kperf.testing")
  local now = bpf.now
  local function attach()
    local calls, latency, slow = bpf.per_thread(), bpf.hist({ "what" }), bpf.stream({ "peer", "port" })
    bpf.on("uprobe:db:query*", function(e)
      calls:set({ began = now(), what = bpf.comm() .. ":" .. bpf.ustr(e.request.sql):sub(1, 6) })
    end)
    bpf.on("uretprobe:db:query", function(e)
      local call = calls:take()
      if call and bpf.cast("int", e.ret) >= 0 then
        latency:add(call.what, now() - call.began)
        slow:emit(bpf.ip(0x0100007f), bpf.ntohs(0x3815))
      end
    end)
    return latency, slow
  end
  testing.probes(function(fire)
    local latency, slow = attach()
    fire("uretprobe:db:query", { ret = 0 })
    fire("uprobe:db:query", { request = { sql = "SELECT 1" } }, { pid = 7, comm = "db", now = 100 })
    fire("uprobe:db:query_all", { request = { sql = "UPDATE t" } }, { tid = 8, now = 150 })
    fire("uretprobe:db:query", { ret = 0xffffffff }, { now = 200 })
    fire("uretprobe:db:query", { ret = 3 }, { tid = 7, now = 400 })
    local rows, row = latency:read(), slow:read()[1]
    print(#rows, rows[1].what, rows[1].sum, row.tid, row.peer, row.port, #latency:read())
    bpf.on("rawtp:wrong", function(e) if e.flags then return end end)
    print(select(2, pcall(fire, "rawtp:wrong", { flags = 0 })).cause)
    print(select(2, pcall(fire, "rawtp:absent")).code)
  end)
  print(select(2, pcall(now)).cause)]]

it("testing.probes runs a library's probes on made-up events, without privilege", function()
  local result = support.run(support.unprivileged({ support.public(support.binary), "-e", SCRIPT }))
  assert.equal(
    "1\tdb:SELECT\t300\t7\t127.0.0.1\t5432\t0\n"
      .. "this tests a number, and in Lua every number is true, even 0\n"
      .. "usage\nbpf.now() can only be used in a probe\n",
    result.stdout,
    result.stderr
  )
end)

it("testing.probes takes a table for an array, whose items are never nil", function()
  local bpf = require("kperf.bpf")
  require("kperf.testing").probes(function(fire)
    local sums = bpf.stream({ "sum" })
    bpf.on("uprobe::handle", function(e)
      local sum = 0
      for i = 0, e.request.count - 1 do
        sum = sum + e.request.parts[i].size
      end
      sums:emit(sum)
    end)
    fire("uprobe::handle", { request = { count = 2, parts = { [0] = { size = 3 }, { size = 4 } } } })
    assert.equal(7, sums:read()[1].sum)
  end)
end)

it("testing.probes tells neighbouring kernel addresses apart", function()
  local bpf = require("kperf.bpf")
  require("kperf.testing").probes(function(fire)
    local locks = bpf.count({ "lock" })
    bpf.on("rawtp:contention_begin", function(e)
      locks:add(e.arg1)
    end)
    local base = require("ffi").cast("uint64_t", 2 ^ 63)
    for _, offset in ipairs({ 8, 16, 8 }) do
      fire("rawtp:contention_begin", { arg1 = base + offset })
    end
    local rows = locks:read()
    assert.same({ 2, 2, 1 }, { #rows, rows[1].count, rows[2].count })
  end)
end)
