--- Compiles a simulated probe as far as that needs no privilege, so that what `bpf.on` would refuse is refused
--- in a test too. The event's types are those of the made-up values, and a table stands for a struct.
local btf = require("kperf.internal.bpf.compiler.btf")
local builtins = require("kperf.internal.bpf.compiler.builtins")
local decode = require("kperf.internal.bpf.compiler.decode")
local evaluate = require("kperf.internal.bpf.compiler.evaluate")
local ip = require("kperf.internal.bpf.ip")
local ir = require("kperf.internal.bpf.compiler.ir")
local layout = require("kperf.internal.bpf.layout")
local records = require("kperf.internal.bpf.compiler.records")
local text = require("kperf.internal.bpf.compiler.text")
local values = require("kperf.internal.bpf.compiler.values")

local M = {}

---@param kind string
---@param size integer
---@return kperf.bpf.Value
local function buffered(kind, size)
  return { kind = kind, buffer = text.buffer(size), size = size, length = kind == "bytes" and {} or nil }
end

--- A value of the same type, which is known only at run time.
---@param value any
---@param seen table<table, kperf.bpf.Value>
---@return kperf.bpf.Value
local function like(value, seen)
  if type(value) == "string" then
    return buffered("text", layout.TEXT_SIZE)
  elseif type(value) ~= "table" then
    return { kind = type(value) == "cdata" and "uint64" or type(value), operand = {} }
  elseif not seen[value] then
    local record = { kind = "record", items = {}, identity = { loans = 0, is_shared = true } }
    seen[value] = record
    for key, item in pairs(value) do
      record.items[key] = like(item, seen)
    end
    record.element = record.items[0] or record.items[1]
  end
  return seen[value]
end

--- What takes the place of the functions that read memory or the kernel's types.
---@param task kperf.testing.Task
---@return table<string, kperf.bpf.Builtin>
local function stand_ins(task)
  local function giving(value)
    return function()
      return like(value, {})
    end
  end
  return {
    pid = giving(0),
    tid = giving(0),
    counter = giving(0),
    is_target = giving(true),
    argv = giving(""),
    task = giving(task.task),
    bytes = function()
      return buffered("bytes", layout.TEXT_SIZE)
    end,
    ip = function()
      return buffered("ip", ip.SIZE)
    end,
    cast = function(b, type_name, value)
      local kind = btf.named(values.known(b, type_name, "string", "the type")).kind
      return (kind == "pointer" or kind == "named") and value or builtins.cast(b, type_name, value)
    end,
  }
end

---@param fn function
---@param point string
---@param event table
---@param task kperf.testing.Task
---@param types table the drafts of the objects' types, which it adds to
function M.run(fn, point, event, task, types)
  local fields, prototype = {}, decode.probe(fn)
  for i, name in ipairs(records.keys(event)) do
    fields[i] = {
      name = name,
      read = function()
        return like(event[name], {})
      end,
    }
  end
  local argument = {
    kind = "event",
    fields = function()
      return fields
    end,
  }
  local context = { point = { kind = "made-up", name = point }, builtins = stand_ins(task) }
  -- The second round knows the types of the values that the first has set.
  for _ = 1, 2 do
    local drafts = { used = {}, types = types, is_first = true, changed = false }
    local b = ir.builder(context, { source = prototype.source, line = prototype.line }, {}, drafts)
    evaluate.inline(b, values.constant(fn), { argument })
  end
end

return M
