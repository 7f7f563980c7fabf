-- A headless Firefox, driven through Marionette on the loopback address. It can look up no host.
local cjson = require("cjson")
local support = require("support")
local uv = require("luv")

local Firefox = setmetatable({}, require("support.page"))
Firefox.__index = Firefox

local PREFERENCES = [[
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
]]
local HELPERS = support.read(support.root .. "/tests/support/page.js")
-- WebDriver's code points for named keys.
local KEYS = { Enter = "\238\128\135", Escape = "\238\128\140", ArrowDown = "\238\128\149" }

-- A message is its length, a colon and JSON.
function Firefox:receive()
  return support.wait_until(function()
    local size, start = self.pending:match("^(%d+):()")
    if size and #self.pending >= start + size - 1 then
      local message = self.pending:sub(start, start + size - 1)
      self.pending = self.pending:sub(start + size)
      return cjson.decode(message)
    end
  end, "Firefox's answer")
end

function Firefox:call(command, parameters)
  local message = cjson.encode({ 0, 1, command, parameters })
  self.socket:write(#message .. ":" .. message)
  local _, _, failure, result = unpack(self:receive())
  assert(failure == cjson.null, cjson.encode(failure))
  return result.value
end

function Firefox:run(body)
  local script = ("return (async () => { %s %s })()"):format(HELPERS, body)
  return self:call("WebDriver:ExecuteScript", { script = script })
end

function Firefox:open(path, options)
  -- Going to another "#" of the same file would load nothing.
  self.opened = (self.opened or 0) + 1
  local url = ("file://%s?%d#%s"):format(path, self.opened, options and options.state or "")
  self:call("WebDriver:Navigate", { url = url })
  -- That may return while the last page is still there, whose unloading would end a script in it.
  support.wait_until(function()
    local is_loaded, search = pcall(self.get, self, "document.readyState === 'complete' && location.search")
    return is_loaded and search == "?" .. self.opened
  end, "the page")
  self:get("drawn()")
end

function Firefox:press(...)
  local actions = {}
  for _, key in ipairs({ ... }) do
    table.insert(actions, { type = "keyDown", value = KEYS[key] or key })
    table.insert(actions, { type = "keyUp", value = KEYS[key] or key })
  end
  self:call("WebDriver:PerformActions", { actions = { { type = "key", id = "keys", actions = actions } } })
end

function Firefox:close()
  self.socket:close()
  self.process:kill("TERM")
  self.process:finish()
end

local M = {}

function M.start()
  local profile = support.scratch()
  support.write(profile .. "/user.js", PREFERENCES)
  local self = setmetatable({ pending = "", socket = uv.new_tcp() }, Firefox)
  self.process = support.spawn({
    "env",
    "HOME=" .. profile,
    "firefox-esr",
    "--headless",
    "--marionette",
    "--no-remote",
    "--profile",
    profile,
  })
  local port = support.wait_until(function()
    local path = profile .. "/MarionetteActivePort"
    return support.exists(path) and tonumber(support.read(path))
  end, "Firefox's port")
  self.socket:connect("127.0.0.1", port, function()
    self.socket:read_start(function(_, bytes)
      self.pending = self.pending .. (bytes or "")
    end)
  end)
  self:receive()
  self:call("WebDriver:NewSession", {})
  return self
end

return M
