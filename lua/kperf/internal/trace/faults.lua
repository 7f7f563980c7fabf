--- A row for each page fault, with its kind.
local contents = require("kperf.internal.contents")
local tracer = require("kperf.internal.trace.tracer")

local M = {}

-- enum type of bpf/faults.bpf.c
local TYPES = { "file_in", "page_cache", "swap", "zram", "zero_fill", "zero_page", "cow" }

--- Older kernels read from zram without a request that a program could see.
---@return boolean
local function swaps_only_to_zram()
  local swaps = contents("/proc/swaps") or ""
  local _, all = swaps:gsub("\n.", "")
  local _, on_zram = swaps:gsub("\n%S*/zram%d+%s", "")
  return all > 0 and on_zram == all
end

---@return kperf.Tracer
local function describe()
  return {
    object = "faults",
    noun = "faults",
    columns = {
      { name = "type", type = "name", names = TYPES },
      { name = "addr", type = "data" },
      { name = "size", type = "signed", unit = "pages" },
      { name = "major", type = "bool" },
      { name = "path", type = "path" },
    },
    settings = { only_zram = swaps_only_to_zram() },
    events = { on_fault = "page-faults", on_minor = "minor-faults", on_major = "major-faults" },
    tells_lives = true,
  }
end

---@type fun(options?: kperf.TraceOptions): kperf.Source
M.open = tracer.register("faults", { describe = describe })

return M
