-- The kernel's version, and its modules. Outside the guest, loading one skips the running test.
local support = require("support")

local M = {}

-- `version` is like "5.19".
function M.is_at_least(version)
  local function number_of(text)
    local major, minor = text:match("^(%d+)%.(%d+)")
    return 1000 * major + minor
  end
  return number_of(require("luv").os_uname().release) >= number_of(version)
end

-- Loads the module built from tests/guest/modules/NAME, or else the kernel's own of that name with
-- those that it needs. `parameters` is like { cpus = 2 }.
function M.load(name, parameters)
  support.need_guest("loading a kernel module")
  local ours = ("%s/modules/%s.ko"):format(support.build, name)
  local command = support.exists(ours) and { "insmod", ours } or { "modprobe", name }
  for key, value in pairs(parameters or {}) do
    table.insert(command, ("%s=%s"):format(key, value))
  end
  support.output(command)
end

-- Waits until nothing uses the module, and unloads it.
function M.unload(name)
  local users = ("/sys/module/%s/refcnt"):format(name:gsub("-", "_"))
  support.wait_until(function()
    -- A source that a spec has dropped keeps its events until it is collected.
    collectgarbage()
    return tonumber(support.read(users)) == 0
  end, "the last user of " .. name)
  support.output({ "rmmod", name })
end

return M
