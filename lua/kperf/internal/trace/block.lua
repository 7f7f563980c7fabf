--- Block I/O: each request that the target causes, from its issue to its completion.
local ffi = require("ffi")
local tracer = require("kperf.internal.trace.tracer")

ffi.cdef("int getpagesize(void);")

local M = {}

local TYPES = {
  [0] = "data_read",
  "data_write",
  "meta_read",
  "meta_write",
  "page_in",
  "page_out",
  "flush",
  "discard",
  "other",
}

---@return kperf.Tracer
local function describe()
  return {
    object = "block",
    noun = "requests",
    columns = {
      { name = "type", type = "name", names = TYPES },
      { name = "device", type = "text" },
      { name = "block", type = "unsigned" },
      { name = "size", type = "unsigned", unit = "bytes" },
      { name = "tier", type = "unsigned" },
      { name = "dur_per_4k", type = "unsigned", unit = "ns" },
      { name = "queued", type = "unsigned", unit = "ns" },
      { name = "errno", type = "errno" },
      { name = "delayed", type = "bool" },
      { name = "request", type = "unsigned" },
      { name = "path", type = "path" },
    },
    tells_lives = true,
    settings = { page_bytes = ffi.C.getpagesize() },
    why_missed = "too many pages were dirty at once, or the kernel left their completion unreported",
  }
end

--- Rows have `type`, `device`, `block`, `size`, `tier`, `dur_per_4k`, `queued`, `errno`, `delayed`,
--- `request` and `path`. A request that has merged the I/O of several files or threads gives a row
--- for each.
---@type fun(options?: kperf.TraceOptions): kperf.Source
M.open = tracer.register("block", { describe = describe })

return M
