--- What the checks of counters and of SPE share: running a workload under a source, and judging figures.
local cleanup = require("kperf.internal.cleanup")
local errors = require("kperf.errors")
local targets = require("kperf.internal.target")
local workloads = require("kperf.native.workloads")

--- A check reports each figure with the bounds that it must lie within.
---@alias kperf.Expect fun(name: string, measured: number?, least: number, most?: number)

---@class kperf.Verification
---@field [1] string its name
---@field [2] fun(expect: kperf.Expect) raises `unsupported` or `permission` if it cannot be tried here

local M = {}

---@alias kperf.ChainShape { links: integer, stride: integer }

--- 32 MiB, in lines that are too far apart to be fetched in pairs, and fall into an eighth of a cache's sets.
M.FAR = { links = 65536, stride = 512 }
--- 4 KiB, which any L1 cache holds.
M.NEAR = { links = 64, stride = 64 }
--- Each is three instructions.
M.STEPS = 4e6

--- The rows of a source on this process, while `work` runs.
---@param open fun(options: table): kperf.Source
---@param options table
---@param work fun()
---@return kperf.Table
function M.measure(open, options, work)
  options.target, options.paused = targets.open({ self = true }), true
  local source = open(options)
  source:start()
  cleanup.on_error(work, function()
    source:close()
  end)
  return source:stop():collect()
end

--- The same for a pointer chase, after a first round that warms the caches.
---@param open fun(options: table): kperf.Source
---@param options table
---@param shape kperf.ChainShape
---@return kperf.Table
---@return integer load its address
---@return integer first the address of the lowest link
function M.chase(open, options, shape)
  local chain, first = workloads.chain(shape.links, shape.stride)
  local load = workloads.chase(chain, shape.links)
  local rows = M.measure(open, options, function()
    workloads.chase(chain, M.STEPS)
  end)
  return rows, load, first
end

--- The share of `rows` that `filter` keeps; NaN of none.
---@param rows kperf.Table
---@param filter table|function
---@return number
function M.share(rows, filter)
  return #rows:where(filter) / #rows
end

--- The filter for the instructions of the loop at an address.
---@param loop integer
---@return table
function M.in_loop(loop)
  return { ip = { min = loop, max = loop + workloads.LOOP_BYTES - 1 } }
end

--- Ends a check that cannot be tried here.
---@param why string
function M.skip(why)
  errors.raise("unsupported", why)
end

return M
