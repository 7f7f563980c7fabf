--- Patterns in probe points. Only `*` is special, since names of functions have brackets.
local M = {}

---@param text string
---@return boolean
function M.is_pattern(text)
  return text:find("*", 1, true) ~= nil
end

--- A test of whole names.
---@param pattern string
---@return fun(name: string): boolean
function M.matcher(pattern)
  local escaped = pattern:gsub("%*+", "*"):gsub("%p", function(mark)
    return mark == "*" and ".*" or "%" .. mark
  end)
  escaped = "^" .. escaped .. "$"
  return function(name)
    return name:find(escaped) ~= nil
  end
end

--- The shell pattern that matches `text` alone.
---@param text string
---@return string
function M.literal(text)
  return (text:gsub("[%[%]%?%*\\]", "\\%0"))
end

--- The shell pattern with the same meaning.
---@param pattern string
---@return string
function M.for_shell(pattern)
  return (pattern:gsub("[%[%]%?\\]", "\\%0"))
end

return M
