-- Samples with exact counts: the page faults of the workload call_shapes, 600 in `leaf`, 300 in
-- `inliner` and 100 in a function of any name.
local kperf = require("kperf")
local support = require("support")

local M = {}

local PLACEHOLDER = "to_be_renamed_to_something_that_is_hard_to_quote_in_any_format"

-- A copy of the workload, whose last function is called `name`.
function M.renamed(name)
  local path = support.scratch() .. "/call_shapes"
  local padded = name .. ("\0"):rep(#PLACEHOLDER - #name)
  support.write(path, (support.read(support.workload("call_shapes")):gsub(PLACEHOLDER, padded)))
  require("luv").fs_chmod(path, tonumber("755", 8))
  return path
end

function M.sample(program, options)
  local process = kperf.launch({ program })
  options.target, options.event, options.period = process, "page-faults:u", 1
  -- The faults come in one burst, and their counts must not depend on the collector's speed.
  options.ring = options.stack and support.is_root and not support.in_guest and "128MiB" or nil
  -- Only root may lock that much.
  options.stack = options.stack and not support.is_root and "fp" or options.stack
  return kperf.sample(options):collect()
end

-- The workloads name their sources in the checkout, which another user may be unable to enter.
function M.need_source(rows)
  support.skip_unless(support.is_root or support.exists(rows[1].file), "the checkout is closed to this user")
end

-- Those 1,000 rows, with stacks.
function M.faults(program, name)
  -- The first row of a function may be a fault on its code; those on data come from one address.
  local all = M.sample(program, { stack = true }):where({ func = { "leaf", "inliner", name } })
  return all:join(all:top("ip", 3):select("ip"), "ip")
end

-- The number of the line that faults.
function M.line()
  local source = support.read(support.root .. "/tests/workloads/call_shapes.c")
  return select(2, source:match("^.-the faulting line"):gsub("\n", "")) + 1
end

return M
