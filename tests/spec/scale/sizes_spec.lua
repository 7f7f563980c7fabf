local kperf = require("kperf")
local perfdata = require("support.perfdata")
local scale = require("support.scale")

describe("a recording of 256 CPUs", function()
  local SAMPLES, CPUS, THREADS = 600 * 256, 256, 1000
  local path

  setup(function()
    path = scale.recording({ samples = SAMPLES, cpus = CPUS, threads = THREADS })
  end)

  it("gives every row once, in order of time across batches", function()
    local source, number = kperf.sample({ target = kperf.open(path) }), 0
    for batch in source:batches() do
      local times, tids = batch:col("time"), batch:col("tid")
      for i = 1, #batch do
        if times[i] ~= 1e9 + 4000 * number or tids[i] ~= 100000 + number % THREADS then
          error(("row %d is of thread %d at %d"):format(number, tids[i], times[i]))
        end
        number = number + 1
      end
    end
    assert.equal(SAMPLES, number)
    assert.equal(0, source:stats().late)
  end)

  it("keeps each row with its CPU and its thread's name", function()
    local rows = perfdata.load(path)
    local by_cpu = rows:group("cpu")
    assert.equal(CPUS, #by_cpu:where({ count = SAMPLES / CPUS }))
    local by_thread = rows:group({ "tid", "comm" })
    assert.equal(THREADS, #by_thread)
    for thread in by_thread:rows() do
      assert.equal("t" .. thread.tid - 100000, thread.comm)
    end
  end)
end)

describe("a recording of many modules", function()
  it("names each sample after its own", function()
    local groups =
      perfdata.load(scale.recording({ samples = 3000, modules = 300 })):group({ "module", "func" })
    assert.equal(300, #groups)
    for group in groups:rows() do
      assert.same({ ("plugin_%06d"):format(group.module:match("%d+")), 10 }, { group.func, group.count })
    end
  end)
end)
