--- A compiled probe in the kernel.
local errors = require("kperf.errors")
local event = require("kperf.internal.bpf.compiler.event")
local explain = require("kperf.internal.bpf.compiler.explain")
local ffi = require("ffi")
local ir = require("kperf.internal.bpf.compiler.ir")
local native = require("kperf.native.program")

---@class kperf.bpf.LoadedProgram: kperf.bpf.Program
---@field owned kperf.native.Descriptor[]
---@field status? kperf.native.Descriptor nil once it is closed
---@field disabled? kperf.native.Descriptor
---@field loaded? kperf.native.Descriptor nil once it is closed
---@field skipped integer as it was last read
---@field counted string the status map's value, as it was last read
---@field listing kperf.bpf.Machine[]
---@field fault_sites kperf.bpf.Position[]
local Program = {}
Program.__index = Program

local M = {}

local TYPES = {
  tracepoint = "tracepoint",
  rawtp = "raw_tracepoint",
  fentry = "fentry",
  fexit = "fexit",
  profile = "perf_event",
  event = "perf_event",
}

--- A map that lasts as long as the program, and is made when the program is linked.
---@param kind "array"|"percpu_array"|"task_storage"
---@param label string
---@param size fun(): integer of its value
---@return kperf.bpf.Storage
function Program:own_map(kind, label, size)
  return {
    label = label,
    direct = kind == "array",
    map = function()
      if not self[label] then
        self[label] = native.map(kind, size())
        table.insert(self.owned, self[label])
      end
      return self[label]:fd()
    end,
  }
end

---@return kperf.bpf.Storage
function Program:status_map()
  return self:own_map("array", "status", function()
    return ir.STATUS_SIZE
  end)
end

--- The address of a word that is 0 while the program is enabled.
---@return kperf.bpf.Storage
function Program:switch_map()
  return self:own_map("array", "disabled", function()
    return 8
  end)
end

---@param enabled boolean
function Program:enable(enabled)
  if self.disabled then
    self.disabled:write((enabled and "\0" or "\1"):rep(8))
  end
end

--- Raises the verifier's complaint, at the line of the last instruction that it looked at.
---@param listing kperf.bpf.Machine[]
---@param log string
local function report_rejection(listing, log)
  local at, complaint = listing[1].at, ""
  for line in log:gmatch("[^\n]+") do
    local nth = tonumber(line:match("^(%d+): %("))
    at = nth and listing[nth + 1] and listing[nth + 1].at or at
    complaint = not line:find("^processed %d+ insn") and line or complaint
  end
  -- Before Linux 6.4 a log that overflows has lost its end, with the count of instructions.
  if
    log:find("program is too large")
    or log:find("too complex")
    or #log > 2 ^ 23 and not log:find("\nprocessed %d")
  then
    ir.raise(
      at,
      "usage",
      "this probe has too many paths for the kernel to check",
      "shorten its loops, lower the option `max_turns` of bpf.on, or split it"
    )
  end
  ir.raise(
    at,
    "system",
    "the kernel's verifier rejected the code for this line: " .. complaint,
    "this is a bug in kperf-lua: please report it with the probe; KPERF_BPF_LOG=1 shows the verifier's log"
  )
end

---@param point kperf.bpf.Point
---@param listing kperf.bpf.Machine[]
---@param code string
function Program:load(point, listing, code)
  local type = (point.syscall or point.any_syscall) and "raw_tracepoint" or TYPES[point.kind] or "kprobe"
  local is_tracing = type == "fentry" or type == "fexit"
  local name = point.name:match("[%w_]*$")
  local id = is_tracing and event.function_id(point) or 0
  local module = is_tracing and require("kperf.native.btf").describe(id).module or nil
  local loaded, log = native.load(type, name, code, id % 2 ^ 32, module)
  if loaded then
    table.insert(self.owned, loaded)
    self.loaded, self.fd, self.listing = loaded, loaded:fd(), listing
    return
  elseif os.getenv("KPERF_BPF_LOG") then
    io.stderr:write(log)
  end
  if is_tracing and not log:find("%d: %(") then
    local cause = ("cannot attach to %s: %s"):format(point.name, log:match("[^\n]*"))
    errors.raise("unsupported", cause, "try kprobe: or a tracepoint")
  end
  report_rejection(listing, log)
end

---@return string
function Program:explain()
  return explain.text(self.listing)
end

---@return kperf.bpf.Faults
function Program:faults()
  self.counted = self.status and self.status:read() or self.counted
  local words, faults = ffi.cast("const uint64_t *", self.counted), {}
  faults.where = {}
  for i, name in ipairs(ir.FAULTS) do
    local site = self.fault_sites[tonumber(words[2 * i - 1])]
    faults[name], faults.where[name] = tonumber(words[2 * i - 2]), site and ir.where(site)
  end
  self.skipped = self.loaded and self.loaded:skips() or self.skipped
  faults.skipped, faults.where.skipped =
    self.skipped, self.skipped > 0 and ir.where(self.listing[1].at) or nil
  return faults
end

function Program:close()
  self:faults()
  self.status, self.disabled, self.loaded = nil, nil, nil
  for _, descriptor in ipairs(self.owned) do
    descriptor:close()
  end
end

---@return kperf.bpf.LoadedProgram
function M.new()
  return setmetatable(
    { owned = {}, skipped = 0, counted = ("\0"):rep(ir.STATUS_SIZE), fault_sites = {} },
    Program
  )
end

return M
