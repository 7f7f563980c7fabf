--- The bundled tools: scripts that are embedded as text.
local errors = require("kperf.errors")
local host = require("kperf.native.host")
local run = require("kperf.internal.run")

local M = {}

---@return string[]
function M.names()
  local names = {}
  for _, path in ipairs(host.embedded_names()) do
    names[#names + 1] = path:match("^kperf/tools/([^/]+)%.lua$")
  end
  return names
end

--- Ends the host if there is no such tool.
---@param name string
---@return string
function M.source(name)
  local source = host.embedded(("kperf/tools/%s.lua"):format(name))
  if not source then
    local remedy = 'did you mean "%s"? A script\'s name has a / or ends in .lua'
    run.refuse_command_line(
      ('unknown tool "%s"'):format(name),
      remedy:format(errors.nearest(name, M.names()))
    )
  end
  return source --[[@as string]]
end

return M
