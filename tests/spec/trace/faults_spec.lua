local disk = require("support.disk")
local support = require("support")
local tracing = require("support.tracing")
local uv = require("luv")

local FAULT_KINDS = support.workload("fault_kinds")

-- For each function that touches pages: the kinds of its faults, and their number.
local function kinds(rows, funcs, columns)
  local found = {}
  for _, func in ipairs(funcs) do
    -- It touches the starts of pages. After a fork, the kernel's own write to the thread's rseq
    -- area faults too, wherever the thread was preempted.
    local touches = rows:where({ func = func }):where(function(row)
      return row.addr % 4096 == 0
    end)
    local groups = touches:group(columns)
    found[func] = table.concat(tracing.lines(groups, { "count", unpack(columns) }), ", ")
  end
  return found
end

describe("kperf.trace.faults", function()
  it("gives the faults inside an exec the kernel's stack", function()
    local rows = tracing.collect("faults", { "sh", "-c", "/bin/true; /bin/true; :" }, { stack = true })
    assert.is_true(#tracing.under(rows, "bprm_execve") >= 2)
    assert.equal(0, #rows:where({ func = "[unknown]" }))
  end)

  it("tells the kinds of fault apart #guest", function()
    local device = disk.loop():mount()
    finally(function()
      device:close()
    end)
    local file = uv.fs_realpath(device.directory) .. "/pages"
    local rows = tracing.collect("faults", { FAULT_KINDS, "known", file }, { stack = true })
    local expected = {
      zero_fill = "100 zero_fill false 1 -",
      zero_page = "100 zero_page false 1 -",
      zero_fill_after_reading = "100 zero_fill false 1 -",
      file_in = "100 file_in true 1 " .. file,
      page_cache = "100 page_cache false 1 " .. file,
      cow_of_mapped_file = "100 cow false 1 " .. file,
      cow_of_file = "100 cow false 1 " .. file,
      cow_after_fork = "100 cow false 1 -",
    }
    local funcs = require("kperf.check").sorted_keys(expected)
    assert.same(expected, kinds(rows, funcs, { "type", "major", "size", "path" }))

    local filled = tracing.under(rows:where({ func = "zero_fill" }), "main")
    assert.equal(99 * 128 * 1024, tonumber(filled[100].addr - filled[1].addr))
    assert.equal(0, #rows:where({ dur = { max = 0 } }))
    assert.matches("pages$", rows:where({ func = "file_in" })[1].data_region)
  end)

  for kind, make in pairs({ swap = disk.loop, zram = disk.zram }) do
    it(("knows a page that comes from %s #guest"):format(kind), function()
      support.need_guest("swapping")
      local device = make():swap()
      finally(function()
        device:close()
      end)
      local rows = tracing.collect("faults", { FAULT_KINDS, "swap" }, { stack = true })
      assert.same({ swap = "100 " .. kind }, kinds(rows, { "swap" }, { "type" }))
    end)
  end

  it("has as many rows as the kernel counts faults", function()
    local source, process = tracing.open("faults", { support.workload("touch_pages"), 5000 })
    local counted = require("kperf").count({ target = process, events = { all = "minor-faults" } })
    local minor, all = #source:collect():where({ major = false }), counted:collect()[1].all
    -- Counting begins a little earlier in the exec.
    assert.is_true(minor >= 5000 and minor <= all and minor >= all - 10, minor .. " of " .. all)
  end)

  it("shows one that hangs as unfinished, but not one that ended in a signal #guest", function()
    local output = support.write(support.scratch() .. "/output", "")
    local source, process = tracing.open("faults", { FAULT_KINDS, "hang", stdout = output }, { stack = true })
    local said = support.wait_until(function()
      return support.read(output):match("%a+")
    end)
    support.skip_unless(said == "ready", "this kernel has no userfaultfd")
    tracing.wait_until_asleep(process.pid, 2)
    local rows = source:collect("0s"):where({ unfinished = true })
    process:close()
    assert.same({ "hang - -" }, tracing.lines(rows, { "func", "type", "major" }))
  end)
end)
