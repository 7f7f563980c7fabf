--- Something that happens once, such as the end of a process.
---@class kperf.Latch
---@field is_set boolean
---@field private listeners fun()[]
local Latch = {}
Latch.__index = Latch

---@return kperf.Latch
function Latch.new()
  return setmetatable({ is_set = false, listeners = {} }, Latch)
end

---@param latches kperf.Latch[]
---@return boolean
function Latch.any_set(latches)
  for _, latch in ipairs(latches) do
    if latch.is_set then
      return true
    end
  end
  return false
end

--- Calls the listeners in the order that they came. Again, it does nothing.
function Latch:set()
  self.is_set = true
  while self.listeners[1] do
    table.remove(self.listeners, 1)()
  end
end

--- Calls `listener` when the latch is set, or now if it is. A listener must not wait.
---@param listener fun()
function Latch:listen(listener)
  if self.is_set then
    listener()
  else
    table.insert(self.listeners, listener)
  end
end

---@param listener fun()
function Latch:forget(listener)
  for i = #self.listeners, 1, -1 do
    if self.listeners[i] == listener then
      table.remove(self.listeners, i)
      return
    end
  end
end

return Latch
