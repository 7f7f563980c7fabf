-- What the specs of probes share. They put uprobes only in programs of their own.
local bpf = require("kperf.bpf")
local kperf = require("kperf")
local support = require("support")

local M = {}

M.PROBED = support.workload("probed")

function M.need_bpf()
  support.skip_unless(support.is_root, "BPF needs root")
end

function M.need_inherited_uprobes()
  local major, minor = kperf.uv.os_uname().release:match("(%d+)%.(%d+)")
  support.skip_unless(major * 1000 + minor >= 6012, "uprobes are inherited from Linux 6.12 on")
end

-- A held run of tests/workloads/probed.c, as the options of a probe.
function M.launch(...)
  M.need_bpf()
  return { target = kperf.launch({ M.PROBED, ... }) }
end

-- The values of a column by those of another.
function M.by(rows, key, column)
  local values = {}
  for row in rows:rows() do
    values[row[key]] = row[column or "count"]
  end
  return values
end

-- How often each point that `spelling` matches fires in a command, which must succeed.
function M.firings(spelling, command)
  M.need_bpf()
  local process, counts = kperf.launch(command), bpf.count({ "point" })
  bpf.on(spelling, function(e)
    counts:add(e.probe)
  end, { target = process })
  assert(process:wait() == 0, "the program failed")
  return M.by(counts:collect(), "point")
end

-- The count and the sum of what a function returns in a command, which must succeed.
function M.results(spelling, command)
  M.need_bpf()
  local process, results = kperf.launch(command), bpf.stats()
  bpf.on(spelling, function(e)
    results:add(bpf.cast("int", e.ret))
  end, { target = process })
  assert(process:wait() == 0, "the program failed")
  local row = results:collect()[1]
  return { row.count, row.sum }
end

-- A directory with a copy of the C library, for LD_LIBRARY_PATH.
function M.own_libc()
  local directory, path = support.scratch(), support.read("/proc/self/maps"):match("(/%S*/libc%.so%.6)\n")
  assert(require("luv").fs_copyfile(path, directory .. "/libc.so.6"))
  return directory
end

return M
