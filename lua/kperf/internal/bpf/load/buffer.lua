--- A ring buffer or a perf event array of a user's own object, as a source.
local Account = require("kperf.internal.source.account")
local check = require("kperf.check")
local errors = require("kperf.errors")
local native = require("kperf.native.ring")
local ring = require("kperf.internal.trace.ring")
local shapes = require("kperf.internal.bpf.load.shapes")

---@class kperf.bpf.BufferOptions: kperf.SourceOptions
---@field types? table<string, "code"|"data"|"address"> by member: what its addresses point at, for names
---@field symbols? string a directory with more debug files

local M = {}

local USUAL_TYPES = { ip = "code", addr = "data" }

---@param types kperf.native.Types?
---@param type_name string such as "struct event"
---@return kperf.bpf.Shape
local function find_shape(types, type_name)
  local name = type_name:match("[%w_]*%s*$"):gsub("%s", "")
  local id = types
    and (types.find("struct", name) or types.find("typedef", name) or types.find("union", name))
  if not id then
    local remedy = "compile with -g, and keep the type in use, as by a global `struct %s *unused;`"
    errors.raise("not_found", ('the object has no type "%s"'):format(type_name), remedy:format(name))
  end
  return shapes.of(assert(types), assert(id))
end

--- Bit fields arrive with their neighbours.
---@param driver kperf.Driver
---@param members kperf.bpf.Member[]
---@return kperf.Driver
local function with_bit_fields(driver, members)
  local function read(_, take)
    local rows = driver:read(take)
    for _, member in ipairs(members) do
      rows = rows:with(member.name --[[@as string]], function(row)
        return row[member.name] and shapes.number(member, row[member.name])
      end)
    end
    return rows
  end
  return setmetatable({ read = read }, {
    __index = function(_, verb)
      return function(_, ...)
        return driver[verb](driver, ...)
      end
    end,
  })
end

--- The members that are addresses with names: those in `types`, and pointers called `ip` and `addr`.
---@param members kperf.bpf.Member[]
---@param options table
---@return table<string, string> types by member
local function address_types(members, options)
  local checks, types = {}, {}
  for _, member in ipairs(members) do
    local kind = member.shape.kind
    if not member.bits and member.shape.size == 8 and (kind == "address" or kind:find("signed$")) then
      checks[member.name] = check.one_of({ "code", "data", "address" })
      types[member.name] = kind == "address" and USUAL_TYPES[member.name] or nil
    end
  end
  for name, type in pairs(check.options(options.types, checks, "types")) do
    types[name] = type
  end
  return types
end

local function lost(stats)
  local remedy = stats.lost_to_memory > 0 and "let the script wait more often, or raise `memory`"
    or "the kernel's buffer overflowed: send fewer"
  return Account.describe_lost(stats, "rows") .. "\n  " .. remedy
end

---@param map integer
---@param types kperf.native.Types?
---@param type_name string the type of its records
---@param options table checked
---@return kperf.Driver
---@return kperf.SourceTraits
function M.open(map, types, type_name, options)
  local shape = find_shape(types, type_name)
  local members = shapes.flatten(
    { name = shape.kind == "record" and "" or "value", offset = 0, shape = shape },
    {}
  )
  local columns, bit_fields, addresses = { "time" }, {}, address_types(members, options)
  for _, member in ipairs(members) do
    table.insert(columns, {
      name = member.name,
      type = addresses[member.name]
        or member.bits and (member.shape.size == 8 and "address" or "unsigned")
        or member.shape.kind,
      names = member.shape.names,
      offset = native.HEAD_BYTES + member.offset,
      size = member.shape.size,
    })
    bit_fields[#bit_fields + 1] = member.bits and member
  end
  local driver = native.user(map, ring.request(options, columns), options.target.native)
  if options.paused then
    driver:enable(false)
  end
  driver = #bit_fields > 0 and with_bit_fields(driver, bit_fields) or driver
  local warnings = { lost = lost, lost_mappings = ring.warnings().lost_mappings }
  return driver, { noun = "rows", warnings = warnings }
end

return M
