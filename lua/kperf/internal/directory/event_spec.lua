--- perf's lists of events: commas, groups in braces, and modifiers.
local check = require("kperf.check")
local errors = require("kperf.errors")

local M = {}

--- Splits at the commas and line ends that lie outside braces and outside the slashes of `pmu/a,b/`.
---@param text string
---@return string[]
function M.split(text)
  local items, start, depth, in_terms = {}, 1, 0, false
  local lengths = {}
  -- A breakpoint's slash gives its length, and has no partner.
  for position in text:lower():gmatch("%f[%w_]mem:%w+()/") do
    lengths[position] = true
  end
  for position, mark in (text .. ","):gmatch("()([,\n{}/])") do
    if mark == "/" then
      in_terms = not in_terms and not lengths[position]
    elseif mark == "{" or mark == "}" then
      depth = depth + (mark == "{" and 1 or -1)
    elseif depth == 0 and not in_terms or position > #text then
      local item = check.trimmed(text:sub(start, position - 1))
      items[#items + 1] = item ~= "" and item or nil
      start = position + 1
    end
    if depth < 0 or depth > 1 or depth == 1 and position > #text then
      errors.raise(
        "usage",
        ('the braces in "%s" do not pair up'):format(text),
        "write a group as {cycles,instructions}; groups do not nest"
      )
    end
  end
  return items
end

--- Parts "cycles:u" into "cycles" and "u". Without modifiers the second is "".
---@param spec string
---@return string base
---@return string modifiers
function M.modifiers(spec)
  local base, letters = spec:match("^(.*/):?([ukhpeUKHPGIDSW]*)$")
  if not base then
    base, letters = spec:match("^(.*[^:]):([ukhpeUKHPGIDSW]+)$")
  end
  return base or spec, letters or ""
end

--- Adds modifiers to those that a spec has.
---@param spec string
---@param letters string
---@return string
function M.modified(spec, letters)
  if letters == "" then
    return spec
  end
  local base, own = M.modifiers(spec)
  return base .. (base:find("/$") and "" or ":") .. own .. letters
end

--- The members of "{a,b}:u", each with the group's modifiers; nil for anything else.
---@param item string
---@return string[]?
function M.members(item)
  local inside, letters = item:match("^{(.*)}:?(%a*)$")
  if not inside then
    return nil
  end
  local members = M.split(inside)
  for i, member in ipairs(members) do
    -- The kernel lets only a leader be pinned or exclusive.
    members[i] = M.modified(member, i == 1 and letters or letters:gsub("[De]", ""))
  end
  return members
end

--- Whether `name` matches a pattern with `*` and `?`, in any letter case.
---@param pattern string
---@param name string
---@return boolean
function M.matches(pattern, name)
  local escaped = pattern:lower():gsub("%*+", "*"):gsub("%p", function(mark)
    return mark == "*" and ".*" or mark == "?" and "." or "%" .. mark
  end)
  return name:lower():find("^" .. escaped .. "$") ~= nil
end

return M
