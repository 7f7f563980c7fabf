--- `bpf.stream`: rows that probes send through a ring.
local check = require("kperf.check")
local go = require("kperf.internal.bpf.go")
local layout = require("kperf.internal.bpf.layout")
local native = require("kperf.native.ring")
local objects = require("kperf.internal.bpf.objects")
local outlet = require("kperf.internal.bpf.outlet")
local ring = require("kperf.internal.trace.ring")
local units = require("kperf.internal.units")

---@class kperf.bpf.StreamOptions: kperf.SourceOptions
---@field types? table<string, string> by name: "int", "uint", "address", "code", "data", "boolean",
--- "text", "text(BYTES)", "bytes(BYTES)" or "ip"
---@field units? table<string, string> by name, such as "bytes"
---@field ring? string|integer the size of the kernel's buffer: "16MiB"
---@field goroutines? boolean whether rows have `goroutine`; by default they do if the target is a Go program
---@field symbols? string a directory with more debug files

--- A source whose rows have `time`, `cpu`, `pid`, `tid`, `comm` and its own fields.
---@class kperf.bpf.Stream: kperf.Source
---@field emit fun(self: kperf.bpf.Stream, ...: any) in a probe: sends a row, with a value for each field

local M = {}

local HEAD = { "time", "cpu", "pid", "tid", "comm" }

--- Opens a paused ring whose rows have the columns `head` and then `fields`.
---@param head string[]
---@param fields kperf.bpf.Field[]
---@param target kperf.Target
---@param options table
---@return kperf.Driver
---@return kperf.bpf.Maps
function M.open_ring(head, fields, target, options)
  local columns = { unpack(head) }
  for i, field in ipairs(fields) do
    local column = layout.column(field)
    column.unit, column.missing = (options.units or {})[field.name] or field.unit, 2 ^ (i - 1)
    table.insert(columns, column)
  end
  return native.open(target.native, ring.request(options, columns))
end

---@param names any
---@param given any
---@return kperf.bpf.Stream
function M.new(names, given)
  local shadowed, head, unit_checks = {}, {}, {}
  names = objects.check_names(names, "bpf.stream", { "time" })
  for _, name in ipairs(names) do
    shadowed[name], unit_checks[name] = true, check.c_string
  end
  for _, name in ipairs(HEAD) do
    head[#head + 1] = not shadowed[name] and name or nil
  end
  local own = {
    types = objects.check_types(names, false),
    units = function(value)
      return check.options(value, unit_checks, "units")
    end,
    ring = units.size,
    goroutines = check.boolean,
    symbols = check.c_string,
  }
  local function describe(options)
    local columns = { unpack(head) }
    for _, name in ipairs(names) do
      table.insert(columns, name)
    end
    return {
      verb = "emit",
      names = names,
      columns = columns,
      traits = { noun = "rows", warnings = ring.warnings() },
      open = function(arranged, target)
        local all = shadowed.goroutine and head or go.with_goroutine(head, target, options.goroutines)
        return M.open_ring(all, arranged.fields, target, options)
      end,
    }
  end
  return outlet.open("stream", own, given, describe) --[[@as kperf.bpf.Stream]]
end

return M
