--- Errors that say what failed, why, and what to do.
local host = require("kperf.native.host")

---@alias kperf.ErrorCode "usage"|"unsupported"|"permission"|"not_found"|"format"|"system"

--- What a failing call raises. It prints as its message.
---@class kperf.Error
---@field code kperf.ErrorCode
---@field message string the script's line, the cause and, on a second line, the remedy
---@field cause string
---@field remedy? string
local Error = {}

---@param err kperf.Error
---@return string
function Error.__tostring(err)
  return err.message
end

---@param left any
---@param right any
---@return string
function Error.__concat(left, right)
  return tostring(left) .. tostring(right)
end

local M = {}

local MOST_LISTED = 30

--- Whether a stack frame is Lua code of the user's, and not of a module in the binary.
---@param frame debuginfo
---@return boolean
function M.is_users(frame)
  return frame.currentline > 0 and not frame.source:find("^@builtin/")
end

---@return string prefix such as "hot.lua:3: ", or "" when no script is on the stack
local function script_position()
  for level = 3, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif M.is_users(frame) then
      return ("%s:%d: "):format(frame.short_src, frame.currentline)
    end
  end
  return ""
end

---@param code kperf.ErrorCode
---@param cause string
---@param remedy? string
---@return kperf.Error
function M.new(code, cause, remedy)
  local message = script_position() .. cause .. (remedy and "\n  " .. remedy or "")
  return setmetatable({ code = code, message = message, cause = cause, remedy = remedy }, Error)
end

---@param code kperf.ErrorCode
---@param cause string
---@param remedy? string
function M.raise(code, cause, remedy)
  error(M.new(code, cause, remedy))
end

---@param value any
---@return boolean
function M.is(value)
  return getmetatable(value) == Error
end

---@param name string
---@param candidates string[]
---@return string? best
---@return number edits from `name` to it
local function best_match(name, candidates)
  local best, best_score = nil, math.huge
  for _, candidate in ipairs(candidates) do
    local score = host.spelling_distance(name, candidate)
    if score < best_score then
      best, best_score = candidate, score
    end
  end
  return best, best_score
end

--- The candidate that `name` is a near miss of, if there is one.
---@param name string
---@param candidates string[]
---@return string?
function M.nearest(name, candidates)
  return (best_match(name, candidates))
end

--- A remedy that starts by offering the candidate that `name` nearly is, if there is one.
---@param name string
---@param candidates string[]
---@param remedy string what else to do
---@return string
function M.suggest(name, candidates, remedy)
  local nearest = M.nearest(name, candidates)
  if not nearest then
    return remedy
  end
  local shown = nearest:find("^%-") and nearest or '"' .. nearest .. '"'
  return ("did you mean %s? %s"):format(shown, (remedy:gsub("^%l", string.upper)))
end

--- Raises the error for a name that is none of `candidates`, and offers a near miss.
---@param kind string such as "option" or "column"
---@param name any
---@param candidates string[]
---@param code? kperf.ErrorCode default: "usage"
function M.unknown(kind, name, candidates, code)
  name = tostring(name)
  local remedy = #candidates == 0 and "there are none here"
    or #candidates <= MOST_LISTED and "there are: " .. table.concat(candidates, ", ")
    or ("there are %d, such as %s"):format(#candidates, table.concat(candidates, ", ", 1, MOST_LISTED))
  remedy = M.suggest(name, candidates, remedy)
  M.raise(code or "usage", ('unknown %s "%s"'):format(kind, name), remedy)
end

--- For `__index`: raises if `name` is nearly one of `members`. Any other name is left to be nil, so
--- that a script can ask for what a later release may have.
---@param kind string such as "member of kperf"
---@param name any
---@param members table<string, any>
function M.if_misspelt(kind, name, members)
  if type(name) ~= "string" or name:find("^__") then
    return
  end
  local names = {}
  for member in pairs(members) do
    names[#names + 1] = type(member) == "string" and member or nil
  end
  table.sort(names)
  if select(2, best_match(name, names)) <= (#name < 6 and 1.5 or 2) then
    M.unknown(kind, name, names)
  end
end

--- Has a misspelled member of `namespace` raise an error that offers the right one.
---@generic T: table
---@param namespace T
---@param name string such as "kperf.trace"
---@param modules? table<string, string> members that are modules, required when first used
---@return T namespace
function M.namespace(namespace, name, modules)
  return setmetatable(namespace, {
    __index = function(members, key)
      if modules and modules[key] then
        members[key] = require(modules[key])
        return members[key]
      end
      M.if_misspelt("member of " .. name, key, members)
    end,
  })
end

return M
