-- A thread has no row while it sleeps, and its rate must count that time.
local kperf = require("kperf")
local storage = require("support.storage")

describe("the rate of a mostly idle task", function()
  local t, seconds

  setup(function()
    local job = kperf.launch({ "sh", "-c", "sleep 0.2; ls / >/dev/null; exec sleep 60" })
    local source = kperf.count({ target = job, metrics = "page_fault_rate", per = "thread", every = "10ms" })
    job:start()
    t = source:collect("600ms")
    seconds = (kperf.now() - t[1].time) / 1e9
    job:close()
  end)

  local function assert_over_the_run(groups)
    assert.is_true(#groups > 0)
    for row in groups:where({ ["page-faults"] = { min = 1 } }):rows() do
      local time = row["page-faults"] / row.page_fault_rate
      assert.is_true(time > 0.5 and time <= seconds, ("a rate over %g s of %g"):format(time, seconds))
    end
  end

  it("is over the whole run, however the tasks are chosen and grouped", function()
    assert_over_the_run(t:group("tid"))
    assert_over_the_run(t:group({}))
    assert_over_the_run(t:group("tid"):group({}))
    assert_over_the_run(t:where({ tid = t[1].tid }):group("comm"))
    assert_over_the_run(storage.reloaded(t):group("tid"))
  end)

  it("is over the whole run by every key that says where a task ran", function()
    local elapsed = require("kperf.internal.table.elapsed")
    assert.is_true(elapsed.applies(t, { "cpu", "core", "cluster", "socket", "node" }))
    assert.is_false(elapsed.applies(t, { "cluster", "time" }))
  end)

  it("adds up to the total", function()
    local total = 0
    for row in t:group("tid"):rows() do
      total = total + row.page_fault_rate
    end
    assert.near(t:sum("page_fault_rate"), total, 1e-6)
  end)

  it("is over the chosen intervals once rows are chosen by time", function()
    local first = t:where({ time = t[1].time })
    local rate = first:sum("page-faults") / t[1].dur * 1e9
    assert.near(rate, first:sum("page_fault_rate"), 1e-3)
    assert.near(rate, t:group("time")[1].page_fault_rate, 1e-3)
  end)
end)
