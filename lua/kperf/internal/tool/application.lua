--- Tells a program's own frames from those of its runtime's standard library.
local M = {}

---@type table<string, fun(frame: kperf.StackFrame): any>
local IS_STANDARD = {
  java = function(frame)
    local package = frame.func:match("^(%a+)%.")
    return package == "java" or package == "javax" or package == "jdk" or package == "sun"
  end,
  python = function(frame)
    local file = frame.file or ""
    return file:find("^<frozen ") or file:find("/lib%d*/python3[%d.]*t?/") and not file:find("%-packages/")
  end,
}

--- The innermost frame of a runtime that has a line and is not of its standard library. In a thread
--- that runs only that library, as an idle one of a pool does, it is the innermost with a line.
---@param stack kperf.Stack
---@return kperf.StackFrame?
function M.innermost(stack)
  local with_line, any
  for _, frame in ipairs(stack:frames()) do
    if frame.lang and frame.line then
      local is_standard = IS_STANDARD[frame.lang]
      if not (is_standard and is_standard(frame)) then
        return frame
      end
      with_line = with_line or frame
    end
    any = any or frame.lang and frame
  end
  return with_line or any
end

return M
