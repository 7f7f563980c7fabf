-- What /metrics shows, and what a real Prometheus makes of it.
local cjson = require("cjson")
local kperf = require("kperf")
local sampling = require("support.sampling")
local serving = require("support.serving")
local storage = require("support.storage")
local support = require("support")

local function getppid_counter(target, options)
  sampling.need_tracepoints()
  options.target, options.events = target, { calls = sampling.GETPPID }
  return kperf.count(options)
end

local function family_of(threads)
  return kperf.launch({ support.workload("calls"), "family", tostring(threads), "0", stdout = false })
end

-- Aggregations of the numbers from 1 to 100, and of one under a hostile name.
local function aggregations()
  require("support.tracing").need_bpf()
  local bpf = require("kperf.bpf")
  local target = kperf.launch({ support.workload("getppids"), "100", stdout = false })
  local latency, sizes =
    bpf.hist({ "le" }, { target = target, unit = "ns" }), bpf.stats({}, { target = target })
  local calls, seen = bpf.count({ "odd name" }, { target = target }), bpf.per_thread()
  local probe = bpf.on("tracepoint:" .. sampling.GETPPID, function()
    local number = (seen:get() or 0) + 1
    seen:set(number)
    latency:add(number % 2, number)
    sizes:add(number)
    calls:add('a"b\\c\n\255')
  end, { target = target })
  target:wait()
  probe:close()
  return { latency = latency, sizes = sizes, added = calls }
end

describe("/metrics", function()
  it("has counters that add up over scrapes, in base units, and metrics as gauges", function()
    local target = kperf.launch({ support.workload("getppids"), "5000", stdout = false })
    local source = getppid_counter(target, { metrics = { "cpus_utilized" } })
    local server = serving.serve({ sources = source, profile = false })
    serving.scrape(server)
    target:wait()
    for _ = 1, 2 do
      local values, text = serving.scrape(server)
      assert.equal(5000, values.kperf_calls_total)
      assert.truthy(
        values.kperf_task_clock_seconds_total > 1e-5 and values.kperf_task_clock_seconds_total < 10
      )
      assert.truthy(values.kperf_cpus_utilized > 0 and values.kperf_cpus_utilized < 1.1)
      assert.matches("# TYPE kperf_cpus_utilized gauge", text)
      assert.equal(0, values['kperf_source_lost_total{source="count"}'])
    end
    source:close()
    assert.equal(5000, serving.scrape(server).kperf_calls_total)
  end)

  it("bounds the sets of labels, loses no count by it, and forgets idle ones", function()
    local target = family_of(6)
    local all, split = getppid_counter(target, {}), getppid_counter(target, { per = "thread" })
    target:wait()
    local sources = { all = all, split = split }
    local server = serving.serve({ sources = sources, profile = false, max_series = 2, expire = "1s" })
    local values, sum, count = serving.scrape(server), 0, 0
    for series, value in pairs(values) do
      if series:find("^kperf_split_calls_total{") then
        sum, count = sum + value, count + 1
      end
    end
    assert.same({ 3, values.kperf_all_calls_total }, { count, sum })
    assert.equal(5, values['kperf_source_folded_total{source="split"}'])
    support.wait_until(function()
      return not select(2, serving.scrape(server)):find("kperf_split_calls_total{")
    end, "the series to expire")
    assert.equal(sum, serving.scrape(server).kperf_all_calls_total)
  end)

  it("gives the series of an exited thread to a live one, and loses no count by it", function()
    sampling.need_tracepoints()
    local script = ("%s 10 >/dev/null; exec sleep 600"):format(support.workload("getppids"))
    local target =
      kperf.launch({ "sh", "-c", ("%s family 6 0 >/dev/null; %s"):format(support.workload("calls"), script) })
    local all = getppid_counter(target, {})
    local split =
      kperf.count({ target = target, per = "thread", events = { "task-clock", calls = sampling.GETPPID } })
    target:start()
    support.wait_until(function()
      return support.read(("/proc/%d/comm"):format(target.pid)) == "sleep\n"
    end, "the others to exit")
    local server = serving.serve({ sources = { all = all, split = split }, profile = false, max_series = 1 })
    local values, text = serving.scrape(server)
    target:close()
    assert.matches(('kperf_split_calls_total{[^}]*tid="%d"'):format(target.pid), text)
    local sum = 0
    for series, value in pairs(values) do
      sum = sum + (series:find("^kperf_split_calls_total{") and value or 0)
    end
    assert.equal(values.kperf_all_calls_total, sum)
  end)

  it("gives an idle series of any kind to a busy one", function()
    require("support.tracing").need_bpf()
    local bpf = require("kperf.bpf")
    local target = kperf.launch({
      "sh",
      "-c",
      ("%s 5; sleep 0.3; while :; do sh -c :; done"):format(support.workload("getppids")),
      stdout = false,
    })
    local calls = bpf.count({ "who" }, { target = target })
    local probe = bpf.on("tracepoint:syscalls:sys_enter_exit_group", function()
      calls:add(bpf.comm())
    end, { target = target })
    local server =
      serving.serve({ sources = { exits = calls }, profile = false, max_series = 1, window = "100ms" })
    local values = support.wait_until(function()
      local values = serving.scrape(server)
      return values['kperf_exits_total{who="sh"}'] and values
    end, "the busy series")
    probe:close()
    target:close()
    assert.is_nil(values['kperf_exits_total{who="getppids"}'])
  end)

  it("has aggregations as histograms, summaries and counters that promtool accepts", function()
    local values, text = serving.scrape(serving.serve({ sources = aggregations(), profile = false }))
    for bound, count in pairs({ ["1e-09"] = 1, ["1.5e-08"] = 8, ["6.3e-08"] = 32, ["+Inf"] = 50 }) do
      assert.equal(count, values[('kperf_latency_seconds_bucket{key_le="1",le="%s"}'):format(bound)])
    end
    assert.equal(0, values['kperf_latency_seconds_bucket{key_le="0",le="1e-09"}'])
    assert.equal(2500e-9, values['kperf_latency_seconds_sum{key_le="1"}'])
    assert.same({ 5050, 100 }, { values.kperf_sizes_sum, values.kperf_sizes_count })
    local path = support.write(support.scratch() .. "/metrics", text)
    support.output({ serving.prometheus("promtool"), "check", "metrics", stdin = path })
  end)

  it("takes one aggregation as its sources", function()
    local values = serving.scrape(serving.serve({ sources = aggregations().sizes, profile = false }))
    assert.equal(5050, values.kperf_stats_sum)
  end)

  it("is scraped by Prometheus", function()
    local sources = aggregations()
    local target = kperf.launch({ support.workload("getppids"), "777", stdout = false })
    sources.count = getppid_counter(target, { per = "process" })
    target:wait()
    local server, directory = serving.serve({ sources = sources, profile = false }), support.scratch()
    local job = {
      job_name = "kperf",
      scrape_interval = "200ms",
      static_configs = { { targets = { server.url:sub(8) } } },
    }
    local free = kperf.uv.new_tcp()
    free:bind("127.0.0.1", 0)
    local web = free:getsockname()
    free:close()
    local prometheus = support.spawn({
      serving.prometheus("prometheus"),
      "--config.file="
        .. support.write(directory .. "/config.yml", cjson.encode({ scrape_configs = { job } })),
      "--storage.tsdb.path=" .. directory .. "/data",
      "--web.listen-address=127.0.0.1:" .. web.port,
      "--scrape.discovery-reload-interval=100ms",
    })
    local function query(expression)
      return support.wait_until(function()
        local escaped = expression:gsub("%W", function(character)
          return ("%%%02x"):format(character:byte())
        end)
        local request = ("GET /api/v1/query?query=%s HTTP/1.0\r\n\r\n"):format(escaped)
        local client = serving.connect(web, request)
        client:response()
        local body = table.concat(client.received):match("^HTTP/1.. 200.-\r\n\r\n(.*)")
        return body and cjson.decode(body).data.result[1] or kperf.sleep("100ms")
      end, expression)
    end
    local counted = query('kperf_calls_total{comm="getppids"}')
    assert.same({ "777", tostring(target.pid) }, { counted.value[2], counted.metric.pid })
    assert.equal('a"b\\c\\x0a\\xff', query("kperf_added_total").metric.odd_name)
    local median =
      tonumber(query("histogram_quantile(0.5, sum by (le) (kperf_latency_seconds_bucket))").value[2])
    assert.near(50e-9, median, 1e-12)
    prometheus:kill("TERM")
    prometheus:finish()
  end)

  it("refuses what it could not show", function()
    local target = kperf.launch({ "true" })
    local counts = kperf.count({
      target = target,
      events = { ["a-b"] = "page-faults", ["a.b"] = "task-clock", a_b = "cs" },
    })
    for text, options in pairs({
      ["nothing to serve"] = { profile = false },
      ["neither live counters nor an aggregation"] = { sources = kperf.sample({ target = target }) },
      ["two metrics would be called kperf_a_b_total"] = { sources = counts },
      ["is twice"] = { sources = { counts, counts } },
      ["must be a source"] = { sources = { kperf.table({}) } },
      ["no IP address"] = { target = target, host = "somewhere" },
      ['did you mean "hz"'] = { target = target, profile = { hertz = 1 } },
    }) do
      options.port = 0
      support.raises("usage", text, kperf.serve, options)
    end
    local taken = serving.serve({ target = target })
    support.raises("system", "choose another port", kperf.serve, { target = target, port = taken.port })
  end)
end)

describe("an aggregation in a .db file", function()
  it("keeps its buckets, and its mean under group", function()
    local t = aggregations().latency:collect()
    local back = storage.reloaded(t)
    assert.same(storage.contents(t), storage.contents(back))
    assert.same(storage.contents(t:group({})), storage.contents(back:group({})))
    assert.equal(50.5, back:group({})[1].mean)
  end)
end)
