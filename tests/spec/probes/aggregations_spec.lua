local bpf = require("kperf.bpf")
local kperf = require("kperf")
local probing = require("support.probing")
local support = require("support")

local KEYED = "tracepoint:syscalls:sys_enter_getpriority"

local function count_keys(on, options)
  local counts = bpf.count({ "key" }, options)
  bpf.on(KEYED, function(e)
    counts:add(e.who)
  end, on)
  return counts
end

local function assert_each(rows, keys, count)
  local totals = rows:group({ "key" })
  assert.equal(keys, #totals)
  assert.equal(keys, #totals:where({ count = count }))
  assert.same({ 0, keys - 1 }, { totals[1].key, totals[keys].key })
end

-- Counts keys twice each while the host cannot drain them. It prints the keys, their count and the loss.
local function with_host_stopped(options, keys)
  probing.need_bpf()
  local script = [[
    local bpf = require("kperf.bpf")
    local shell = ("kill -STOP HOST; %s keys %d 1; kill -CONT HOST"):gsub("HOST", kperf.uv.os_getpid())
    local counts = bpf.count({ "key" }, { %s })
    bpf.on("%s", function(e) counts:add(e.who) end, { target = kperf.launch({ "sh", "-c", shell }) })
    local rows = counts:collect()
    print(#rows, rows:sum("count"), counts:stats().lost)]]
  return support.kperf({ "-e", script:format(probing.PROBED, keys, options, KEYED) })
end

describe("an aggregation", function()
  it("adds up exactly when it is drained every 10 ms, on two CPUs #guest #smp", function()
    local keys, rounds = 1000, support.in_guest and 10 or 100
    local on = probing.launch("keys", keys, rounds)
    local taken, timed = count_keys(on), count_keys(on, { every = "10ms" })
    local batches = {}
    for rows in taken:batches("10ms") do
      table.insert(batches, rows)
    end
    assert.is_true(#batches > 1)
    assert_each(kperf.concat(batches), keys, 2 * rounds)
    local rows = timed:collect()
    assert_each(rows, keys, 2 * rounds)
    assert.is_true(#rows:group({ "time" }) > 1)
    assert.equal(2 * keys * rounds, rows:top("key"):sum("weight"))
    assert.same({ 0, 0 }, { taken:stats().lost, timed:stats().lost })
  end)

  it("holds 100,000 keys with no setting, even if it is never drained", function()
    local result = with_host_stopped("", 100000)
    assert.same({ "100000\t200000\t0\n", "" }, { result.stdout, result.stderr })
  end)

  it("counts what finds no room, and warns of it", function()
    for _, limit in ipairs({ "max_keys = 1", 'memory = "1MiB"' }) do
      local result = with_host_stopped(limit, 35000)
      local kept, lost = result.stdout:match("\t(%d+)\t(%d+)")
      assert.is_true(kept + lost == 70000 and tonumber(lost) > 0, result.stdout)
      assert.matches(lost .. " additions found no room.*" .. limit:match("%S+"), result.stderr)
    end
  end)

  it("takes its last additions although a busy script has let its memory fill", function()
    probing.need_bpf()
    local script = [[
      local bpf = require("kperf.bpf")
      local shell = ("P keys 40000 1; sleep 0.3; P keys 10 1; : >done"):gsub("P ", arg[1] .. " ")
      local process, counts = kperf.launch({ "sh", "-c", shell }), bpf.count({ "key" }, { memory = "1MiB" })
      bpf.on(arg[2], function(e) counts:add(e.who) end, { target = process })
      process:start()
      repeat kperf.uv.sleep(10) until kperf.uv.fs_stat("done")
      print(counts:stop():collect():sum("count") + counts:stats().lost)]]
    local command = { support.binary, "-e", script, probing.PROBED, KEYED, cwd = support.scratch() }
    assert.equal("80020\n", support.output(command))
  end)

  it("gives the figures and buckets of known values #guest", function()
    local on = probing.launch("keys", 1000, 1)
    local values, signed = bpf.hist({ "odd" }), bpf.hist()
    bpf.on(KEYED, function(e)
      values:add(e.who % 2 == 1, e.who)
      signed:add(-e.who)
    end, on)
    local rows = values:collect()
    assert.same({ "odd", "count", "sum", "min", "max", "mean", "p50", "p90", "p99", "buckets" }, rows:names())
    local odd = rows:where({ odd = true })[1]
    assert.same({ 1000, 500000, 1, 999, 500 }, { odd.count, odd.sum, odd.min, odd.max, odd.mean })
    for name, exact in pairs({ p50 = 499, p90 = 899, p99 = 989 }) do
      assert.near(exact, odd[name], exact / 16)
    end
    local seen = 0
    for _, bucket in ipairs(bpf.buckets(signed:collect()[1])) do
      assert.equal(2 * (bucket.to - math.max(bucket.from, -999)), bucket.count)
      seen = seen + bucket.count
    end
    assert.equal(2000, seen)
    assert.equal(8, #bpf.buckets(odd) - #bpf.buckets(odd.buckets:match("^(.-) 512:")))

    assert.equal(512, probing.by(rows:hist("buckets"), "from")[256])
    local all = rows:group({})[1]
    assert.same({ 2000, 0, 999, 499.5 }, { all.count, all.min, all.max, all.mean })
    assert.matches("odd=true\n[^\n]*from[^\n]*\n.* 512 +1,024 +488 +48.8%% +█", rows:format())
  end)

  it("tells text keys apart", function()
    local on = probing.launch("calls", 11)
    local names = bpf.count({ "name", "comm" })
    bpf.on("uprobe::greet", function(e)
      names:add(bpf.ustr(e.arg1), bpf.comm())
    end, on)
    local rows = names:collect()
    assert.same({ name = "ada", comm = "probed", count = 6 }, rows[1]:copy())
    assert.same({ name = "brian", comm = "probed", count = 5 }, rows[2]:copy())
  end)

  it("unwinds stacks without frame pointers, and names them after the exit #guest", function()
    probing.need_bpf()
    local process =
      kperf.launch({ probing.PROBED, "calls", 50, env = { LD_LIBRARY_PATH = probing.own_libc() } })
    local sizes, timed = bpf.hist({ "stack" }), bpf.count({ "stack" }, { every = "1ms" })
    bpf.on("uprobe:libc:malloc", function(e)
      sizes:add(bpf.ustack(), bpf.cast("long", e.arg1))
      timed:add(bpf.ustack())
    end, { target = process })
    process:wait()
    local found = {}
    for row in sizes:collect():rows() do
      found[table.concat(row.stack:funcs(), " ", 1, 3)] = { row.count, row.sum, row.p50 }
    end
    assert.same({
      ["malloc allocate_small main"] = { 50, 1200, 24 },
      ["malloc allocate_large main"] = { 50, 250000, 5000 },
    }, found)
    assert.same({ malloc = 100 }, probing.by(timed:collect():top("func"), "func", "weight"))
  end)

  it("adds up stacks of frame pointers in the kernel #guest", function()
    probing.need_bpf()
    local on = { target = kperf.launch({ support.workload("getppids"), 30 }) }
    local user, kernel = bpf.count({ "stack" }), bpf.count({ "stack" })
    bpf.on("tracepoint:syscalls:sys_enter_getppid", function()
      user:add(bpf.ustack("fp"))
      kernel:add(bpf.kstack())
    end, on)
    local row = user:collect()[1]
    assert.equal(30, row.count)
    assert.equal("libc.so.6", row.stack:frames()[1].module)
    assert.matches("syscall", table.concat(kernel:collect()[1].stack:funcs(), " "))
    assert.is_true(kernel:collect()[1].stack:frames()[1].kernel)
  end)

  it("has the verbs of a source", function()
    local on = probing.launch("keys", 10, 1)
    local lasting = { target = kperf.target({ self = true }) }
    local counts, paused = bpf.count(nil, lasting), bpf.count(nil, { paused = true, target = lasting.target })
    local function add()
      counts:add()
      paused:add()
    end
    bpf.on(KEYED, add, on)
    on.target:wait()
    assert.same({ 20, 20, 0 }, { counts:peek()[1].count, counts:read()[1].count, counts:read()[1].count })
    assert.equal(0, paused:peek()[1].count)
    local again = probing.launch("keys", 10, 2)
    bpf.on(KEYED, add, again)
    assert.equal(paused, paused:start())
    again.target:wait()
    assert.same({ 40, 40 }, { counts:stop():collect()[1].count, paused:stop():collect()[1].count })
    support.raises("usage", "has ended", bpf.on, KEYED, add, lasting)
  end)

  it("is recorded, and the same script reads the recording", function()
    probing.need_bpf()
    local directory = support.scratch()
    local script = support.write(
      directory .. "/keys.lua",
      ([[
      local bpf = require("kperf.bpf")
      local values = bpf.hist({ "odd" }, { every = "10ms" })
      if arg[1] then values:record(arg[1]) end
      bpf.on("%s", function(e) values:add(e.who %% 2, e.who) end)
      local rows = values:collect()
      rows:group({ "odd" }):print()
      rows:hist("buckets"):print()]]):format(KEYED)
    )
    local live = support.output({
      support.binary,
      script,
      directory .. "/keys.db",
      "--",
      probing.PROBED,
      "keys",
      100,
      50,
    })
    assert.matches("1 +5,000 +250,000 +1 +99 +50", live)
    assert.equal(live, support.output({ support.binary, script, "-i", directory .. "/keys.db" }))
  end)

  it("fires a trigger, by key", function()
    local on = probing.launch("keys", 2, 2000)
    local keys = {}
    local trigger = kperf.trigger({
      watch = count_keys(on, { every = "5ms" }),
      when = function(row)
        return row.count > 0
      end,
      cooldown = "1h",
      run = function(hit)
        keys[hit.row.key] = true
      end,
    })
    assert.equal(2, trigger:wait())
    assert.same({ [0] = true, true }, keys)
  end)

  it("ends with the target although a constant has left it out of the probe", function()
    local on, unused, verbose = probing.launch("keys", 1, 1), bpf.count({ "key" }), false
    bpf.on(KEYED, function(e)
      if verbose then
        unused:add(e.who)
      end
    end, on)
    assert.equal(0, #unused:collect())
  end)

  it("names the addresses of a key `ip`, as a stream does those of its field", function()
    local on = probing.launch("family", 3)
    local counts, rows = bpf.count({ "ip" }), bpf.stream({ "ip" })
    local plain = bpf.count({ "ip" }, { types = { ip = "address" } })
    bpf.on("uprobe::square", function(e)
      counts:add(e.ip)
      rows:emit(e.ip)
      plain:add(e.ip)
    end, on)
    local named, emitted, bare = counts:collect(), rows:collect(), plain:collect()
    assert.same({ 1, 9, 9, false }, { #named, named[1].count, #emitted, bare:has("func") })
    assert.equal(bare[1].ip, named[1].ip)
    for _, row in ipairs({ named[1], emitted[1] }) do
      assert.same({ "square", "probed" }, { row.func, row.module })
    end
  end)

  it("that no probe uses ends a trigger with the probes' target, waited for or not", function()
    probing.need_bpf()
    local script = [[
      local bpf = require("kperf.bpf")
      local trigger = kperf.trigger({ watch = bpf.count({ "key" }, { every = "10ms" }) })
      bpf.on("rawtp:sys_enter", function() end, { target = kperf.launch({ "true" }) })
      if arg[1] then print(trigger:wait()) end]]
    assert.equal("", support.output({ support.binary, "-e", script }))
    assert.equal("0\n", support.output({ support.binary, "-e", script, "wait" }))
  end)

  it("warns of a unit for a count, which has no values", function()
    local script = 'kperf.bpf.%s({}, { unit = "bytes" })'
    assert.matches("a count has no values", support.kperf({ "-e", script:format("count") }).stderr)
    assert.equal("", support.kperf({ "-e", script:format("stats") }).stderr)
  end)

  it("refuses wrong names, options and calls", function()
    support.raises("usage", "a column of that name anyway", bpf.count, { "count" })
    support.raises("usage", "it is there twice", bpf.stats, { "a", "a" })
    support.raises("usage", "must be a list", bpf.count, { every = "1s" })
    support.raises("usage", 'did you mean "every"', bpf.hist, {}, { evry = "1s" })
    support.raises("usage", '"value"', bpf.count, { "key" }, { types = { value = "text" } })
    support.raises("usage", '"value"', bpf.stream, { "key" }, { types = { value = "text" } })
    support.raises("usage", "can only be used in a probe", bpf.comm)
    local unused = bpf.count({ "key" })
    support.raises("usage", "can only be used in a probe", unused.add, unused, 1)
    assert.same({ "key", "count" }, unused:stop():collect():names())
  end)
end)
