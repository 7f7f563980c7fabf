--- The counters behind `bpf.counter`. All probes that read an event share one, so that a reading
--- in one can be subtracted from a reading in another.
local compiler = require("kperf.internal.bpf.compiler")
local links = require("kperf.native.links")
local native = require("kperf.native.cpu_counter")
local programs = require("kperf.native.program")

---@class kperf.bpf.SharedCounter: kperf.bpf.Counter
---@field users table<table, true>
---@field counter kperf.native.CpuCounter
---@field held { close: function }[]

---@type table<string, kperf.bpf.SharedCounter>
local open = {}

local M = {}

---@param event string
---@param target kperf.Target
---@return kperf.bpf.SharedCounter
local function start(event, target)
  local counter, events = native.open(event)
  local totals, bases, attached =
    programs.map("task_storage", 8), programs.map("percpu_array", 8), links.new()
  local shared = { counter = counter, events = events, totals = totals:fd(), bases = bases:fd(), users = {} }
  local program = compiler.counter_switch(shared)
  attached:attach(program.fd, { kind = "raw", name = "sched_switch" }, target.native, "rawtp:sched_switch")
  shared.held = { attached, program, totals, bases }
  return shared
end

---@param user table
---@param event string
---@param target kperf.Target
---@return kperf.bpf.Counter
function M.use(user, event, target)
  open[event] = open[event] or start(event, target)
  open[event].users[user] = true
  return open[event]
end

--- Closes those that only `user` used.
---@param user table
function M.release(user)
  for event, shared in pairs(open) do
    shared.users[user] = nil
    if not next(shared.users) then
      open[event] = nil
      for _, held in ipairs(shared.held) do
        held:close()
      end
      native.close(shared.counter)
    end
  end
end

return M
