--- Keeps probes from locking an old kernel up. A hardware event's probe may run in an NMI. Linux keeps it
--- out of other probes, but not out of a raw tracepoint's or fentry's, and before 5.11 it would wait for
--- ever for a hash map's bucket that the interrupted one holds (`htab_lock_bucket`).
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local programs = require("kperf.native.program")
local uv = require("luv")

local M = {}

local SOFTWARE = 1

--- By object, a place of each of the two kinds that has used it.
---@type table<kperf.bpf.Object, table<"interrupting"|"unguarded", string>>
local users = setmetatable({}, { __mode = "k" })

---@param place kperf.bpf.Place
---@return "interrupting"|"unguarded"?
local function kind_of(place)
  local site = place.sites[1] or {}
  if place.kind == "event" and events.parse(site.name)[1].type ~= SOFTWARE then
    return "interrupting"
  end
  return site.kind == "raw" and "unguarded" or nil
end

--- Raises if it is unsafe to attach a program that uses these objects.
---@param objects kperf.bpf.Object[]
---@param place kperf.bpf.Place
function M.check(objects, place)
  -- The same release lifted the limit on keys.
  local kind = programs.most_key_size() <= 512 and kind_of(place)
  if not kind then
    return
  end
  for _, object in ipairs(objects) do
    local known = users[object] or {}
    local other = known[kind == "unguarded" and "interrupting" or "unguarded"]
    if other and not (object.layout and object.layout.by_rows) then
      local cause = 'sharing a bpf.%s between "%s" and "%s" needs Linux 5.11 or later, and this is %s'
      errors.raise(
        "unsupported",
        cause:format(object.kind, other, place.name, uv.os_uname().release),
        'it could deadlock this kernel: give each its own, or use "profile:HZ" for the event'
      )
    end
    users[object], known[kind] = known, place.name
  end
end

return M
