-- The files of CPUs against what their vendors publish. Lua's own parser evaluates the vendors' formulas.
local cjson = require("cjson")
local kperf = require("kperf")
local machines = require("support.machines")
local support = require("support")

local function published(path)
  return cjson.decode(support.read(support.data("pmu/" .. path)))
end

-- Each event's count is made up, and the same for whoever asks.
local function random_counts()
  return setmetatable({}, {
    __index = function(counts, key)
      counts[key] = math.random(1e6, 1e9)
      return counts[key]
    end,
  })
end

local function evaluate(formula, lookup)
  local function rewrite(text)
    text = text:gsub("%b()", function(inner)
      return "(" .. rewrite(inner:sub(2, -2)) .. ")"
    end)
    return (text:gsub("^(.-) if (.-) else (.*)$", "%2 and (%1) or (%3)"))
  end
  local names = setmetatable({}, {
    __index = function(_, name)
      return lookup(name)
    end,
  })
  return setfenv(assert(loadstring("return " .. rewrite(formula))), names)()
end

local function assert_close(expected, actual, name)
  assert(
    math.abs(actual - expected) <= 1e-9 * (1 + math.abs(expected)),
    ("%s: %s, not %s"):format(name, actual, expected)
  )
end

-- A metric's value when each event counts `by_code[its config]`.
local function value_by_code(directory, metric, by_code)
  local counts = {}
  for _, event in ipairs(metric.events) do
    counts[event] = by_code[directory:counter(event).config]
  end
  return metric.value(counts)
end

describe("published facts", function()
  before_each(function()
    math.randomseed(1)
    machines.enter({})
  end)
  after_each(machines.leave)

  for _, core in ipairs({ "n1", "n2", "n2-r0p3", "n3", "v1", "v2", "v3" }) do
    local cpu = "neoverse-" .. core
    it("match every metric of " .. cpu .. ", built in and loaded", function()
      local path = "arm-telemetry/" .. cpu .. ".json"
      local document = published(path)
      local product = document.product_configuration
      local loaded = kperf.directory({ cpu = "generic", load = support.data("pmu/" .. path) })
      machines.enter(
        machines.arm(
          product.implementer,
          product.part_num,
          product.major_revision + 0,
          product.minor_revision + 0
        )
      )
      assert.equal(cpu, kperf.directory().cpu)

      for _, directory in ipairs({ kperf.directory(), loaded }) do
        for name, theirs in pairs(document.metrics) do
          local ours, counts, events = assert(directory:metric(name), name), random_counts(), {}
          local expected = evaluate(theirs.formula, function(event)
            return counts[tonumber(document.events[event].code)]
          end)
          local is_percent = theirs.units:find("percent") ~= nil
          assert_close(
            is_percent and expected / 100 or expected,
            value_by_code(directory, ours, counts),
            name
          )
          for _, event in ipairs(ours.events) do
            events[event:upper()] = true
            assert.equal(tonumber(document.events[event:upper()].code), directory:counter(event).config)
          end
          for event in theirs.formula:gmatch("%u[%u%d_]+") do
            assert.is_true(events[event], event)
          end
        end
        for _, node in ipairs(document.methodologies.topdown_methodology.decision_tree.metrics) do
          for _, child in ipairs(node.next_items) do
            assert.is_true(not document.metrics[child] or directory:metric(child).parent == node.name, child)
          end
        end
      end
    end)
  end

  for cpu, stem in pairs({
    skylake = "SKL/%s/skylake",
    icelake = "ICX/%s/icelakex",
    sapphirerapids = "SPR/%s/sapphirerapids",
  }) do
    local events_path = "intel-perfmon/" .. stem:format("events") .. "_core.json"
    local metrics_path = "intel-perfmon/" .. stem:format("metrics") .. "_metrics.json"

    it("match the codes and counters of " .. cpu, function()
      local by_name, checked = {}, 0
      for _, event in ipairs(published(events_path).Events) do
        by_name[event.EventName:lower()] = event
      end
      local model = require("kperf.internal.directory.model").new(cpu)
      for name, spec in pairs(model.events) do
        local base, mask = name:match("^([^:]*):?c?(%d*)$")
        local event = name:find("^perf_metrics") or assert(by_name[base], name)
        if type(event) == "table" and not event.Counter:find("Fixed") then
          local flags = event.EdgeDetect * 4 + (event.AnyThread or 0) * 32 + event.Invert * 128
          local code = (((tonumber(mask) or event.CounterMask) * 256 + flags) * 256 + event.UMask) * 256
            + event.EventCode
          assert.equal(("r%x"):format(code), spec, name)
          assert.is_true(not model.scarce or event.Counter ~= "0,1,2,3" or model.scarce(code), name)
          checked = checked + 1
        end
      end
      assert.is_true(checked > 20)
    end)

    for _, smt in ipairs(cpu == "skylake" and { false, true } or { true }) do
      it(("match two levels of the tree of %s, with smt %s"):format(cpu, smt), function()
        local files = { support.data("pmu/" .. metrics_path), support.data("pmu/" .. events_path) }
        local built_in = kperf.directory({ cpu = cpu, smt = smt })
        local loaded = kperf.directory({ cpu = "generic", smt = smt, load = files })
        local checked = 0
        for _, theirs in ipairs(published(metrics_path).Metrics) do
          local counts, names =
            random_counts(), { smt_on = smt, threads = smt and 2 or 1, min = math.min, max = math.max }
          counts.cycles, counts.instructions = counts["cpu_clk_unhalted.thread"], counts["inst_retired.any"]
          for _, event in ipairs(theirs.Events) do
            names[event.Alias] = counts[event.Name:lower():gsub(":perf_metrics", "")]
          end
          local function expected()
            return evaluate(theirs.Formula, function(name)
              return names[name]
            end) / 100
          end
          if theirs.CountDomain == "Slots" and theirs.Level <= 2 and theirs.UnitOfMeasure == "percent" then
            assert_close(expected(), loaded:metric(theirs.MetricName).value(counts), theirs.MetricName)
            -- Intel holds some differences at 0, where ours show what was measured.
            names.max = function(a, b)
              return a + b
            end
            local ours = built_in:metric(theirs.MetricName)
            assert_close(expected(), ours.value(counts), theirs.MetricName)
            assert.equal(theirs.ParentCategory and theirs.ParentCategory:lower(), ours.parent)
            checked = checked + 1
          end
        end
        assert.equal(12, checked)
        local roots = 0
        for _, name in ipairs(loaded:category("cpu:topdown").metrics) do
          roots = roots + (loaded:metric(name).parent and 0 or 1)
        end
        assert.equal(4, roots)
        if cpu == "sapphirerapids" then
          assert.equal(0x010404c2, loaded:counter("uops_retired.ms:c1:e1").config)
        end
      end)
    end
  end

  it("give Intel's formulas the rate of the TSC, however long the target ran and on how many CPUs", function()
    local stem = "pmu/intel-perfmon/ICX/"
    local files = {
      support.data(stem .. "metrics/icelakex_metrics.json"),
      support.data(stem .. "events/icelakex_core.json"),
    }
    local loaded = kperf.directory({ cpu = "generic", load = files })
    -- Three CPUs for two seconds, at 3 GHz, with a TSC of 2 GHz.
    local counts = { dur = 2e9, ["task-clock"] = 6e9, ["msr/tsc/"] = 12e9 }
    counts["cpu_clk_unhalted.thread"], counts["cpu_clk_unhalted.ref_tsc"] = 18e9, 12e9
    for _, name in ipairs({
      "cpu_operating_frequency",
      "info_system_core_frequency",
      "info_system_cpus_utilized",
    }) do
      assert_close(3, loaded:metric(name).value(counts), name)
    end
  end)

  -- Linux's formulas name events by name or by code, and other metrics.
  local function check_linux_tree(cpu, event_files, metrics_file, rewrite)
    -- These two are the architecture's, and are in none of the files.
    local codes, formulas, counts = { ll_cache = 0x32, ll_cache_miss = 0x33 }, {}, random_counts()
    for _, file in ipairs(event_files) do
      for _, event in ipairs(published("linux/" .. file .. ".json")) do
        local code = tonumber(event.EventCode or "")
        if code and event.EventName then
          local is_amd = cpu == "zen4"
          local amd = code % 256 + (event.UMask or 0) * 256 + math.floor(code / 256) * 2 ^ 32
          codes[event.EventName:lower():gsub("%.", "__")] = is_amd and amd or code
        end
      end
    end
    for _, metric in ipairs(published("linux/" .. metrics_file)) do
      formulas[metric.MetricName] = rewrite(metric.MetricExpr):lower():gsub("%.", "__")
    end
    local function lookup(name)
      local functions = {
        d_ratio = function(a, b)
          return a / b
        end,
        raw = function(code)
          return counts[code]
        end,
        code = codes,
      }
      return functions[name]
        or formulas[name] and evaluate(formulas[name], lookup)
        or counts[assert(codes[name], name)]
    end

    local directory = kperf.directory({ cpu = cpu })
    local tree = directory:category("cpu:topdown").metrics
    assert.is_true(#tree >= 13)
    local in_tree = {}
    for _, name in ipairs(tree) do
      for _, event in ipairs(directory:metric(name).events) do
        in_tree[event] = true
      end
      assert_close(
        evaluate(formulas[name], lookup),
        value_by_code(directory, directory:metric(name), counts),
        name
      )
    end
    for _, name in ipairs(directory:category("core").counters) do
      local code = codes[name:gsub("%.", "__")]
      -- An event that has no name there is in a formula above, by its code.
      assert.equal(
        code or in_tree[name] and directory:counter(name).config,
        directory:counter(name).config,
        name
      )
    end
  end

  it("match the tree and codes of Kunpeng 920", function()
    check_linux_tree(
      "kunpeng-920",
      { "common-and-microarch", "hip08/core-imp-def" },
      "hip08/metrics.json",
      function(text)
        return (text:gsub("armv8_pmuv3_0@event\\=(%w+)@", "raw(%1)"))
      end
    )
  end)

  it("match the tree and codes of Zen 4", function()
    local files = { "amdzen4/core", "amdzen4/branch", "amdzen4/other", "amdzen4/memory", "amdzen4/cache" }
    check_linux_tree("zen4", files, "amdzen4/pipeline.json", function(text)
      return (
        text
          :gsub("cpu@([%w_.]+)\\,cmask\\=(%w+)@", "raw(code.%1 + %2 * 2^24)")
          :gsub("code%.([%w_.]+)", 'code["%1"]')
      )
    end)
  end)
end)
