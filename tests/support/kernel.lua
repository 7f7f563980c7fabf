-- Kernel modules for the specs. Outside the guest, these skip the running test.
local support = require("support")

local M = {}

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
