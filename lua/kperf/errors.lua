--- Errors that say what failed, why, and what to do.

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

--- The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local before, above = {}, {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + change)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
    before, above = above, row
  end
  return above[#b]
end

---@param name string
---@param candidates string[]
---@return string? best
---@return number edits from `name` to it
local function best_match(name, candidates)
  name = name:sub(1, 100):lower()
  local best, best_score = nil, math.huge
  for _, candidate in ipairs(candidates) do
    local lower = candidate:lower()
    ---@type number
    local score = edit_distance(name, lower)
    -- "function" means "func", though "cpu" is fewer edits from it than some would be.
    if math.min(#name, #lower) >= 3 and (name:find(lower, 1, true) or lower:find(name, 1, true)) then
      score = math.min(score, 1 + score / 100)
    end
    if score < best_score then
      best, best_score = candidate, score
    end
  end
  return best, best_score
end

--- The candidate most like `name`; nil only if there are none.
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

--- Raises the error for a name that is none of `candidates`, and offers the nearest.
---@param kind string such as "option" or "column"
---@param name any
---@param candidates string[]
---@param code? kperf.ErrorCode "usage" unless given
function M.unknown(kind, name, candidates, code)
  name = tostring(name)
  local nearest = M.nearest(name, candidates)
  local remedy = nearest and ('did you mean "%s"?'):format(nearest) or "there are none here"
  if #candidates > 1 and #candidates <= 30 then
    remedy = ("%s There are: %s"):format(remedy, table.concat(candidates, ", "))
  end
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

--- Has a misspelt member of `namespace` raise an error that offers the right one.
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
