--- Finds out at run time which of a probe's points fire mostly in interrupts. There the current task
--- is a bystander, so a probe that is limited to a target sees a few firings by chance.
---
--- Each point's first firings on the machine are judged by the kernel's `preempt_count`, before the
--- test of the target. Later ones cost one load.
local btf = require("kperf.internal.bpf.compiler.btf")
local ffi = require("ffi")
local host = require("kperf.native.host")
local ir = require("kperf.internal.bpf.compiler.ir")
local native_btf = require("kperf.native.btf")
local programs = require("kperf.native.program")

---@class kperf.bpf.Survey
---@field package map kperf.native.Descriptor? two words a point: the firings judged, and those in interrupts
---@field package room integer for points
---@field package names string[]
---@field package offsets table<string, integer> in the map, by name
local Survey = {}
Survey.__index = Survey

local M = {}

local KERNEL_KINDS =
  { tracepoint = true, rawtp = true, kprobe = true, kretprobe = true, fentry = true, fexit = true }
local POINT_SIZE = 16
local MOST_JUDGED, FEWEST_TELLING = 16384, 10
-- SOFTIRQ_OFFSET, and the counts of hard interrupts and NMIs above it: see <linux/preempt.h>.
local IN_INTERRUPT = 0x7fff0100

---@param struct string
---@param name string
---@return integer? bytes
local function offset_of(struct, name)
  local id = native_btf.find("struct", struct)
  local member = id and btf.members(btf.kernel:type(id))[name]
  return member and member.bit_offset / 8
end

--- arm64 keeps the count in the task. x86 keeps it per CPU, where a program can name no variable
--- without the kernel's data symbols; but it lies at a fixed distance from the CPU's run queue.
---@return integer[] offsets from the current task, a pointer being followed after each but the last
local function path_to_count()
  local in_task = offset_of("thread_info", "preempt_count")
  if in_task then
    return { in_task }
  end
  local hot, queue = native_btf.per_cpu_offset("pcpu_hot"), native_btf.per_cpu_offset("runqueues")
  local count = hot and hot + offset_of("pcpu_hot", "preempt_count")
    or native_btf.per_cpu_offset("__preempt_count")
  local to_fair_queue, to_queue = offset_of("sched_entity", "cfs_rq"), offset_of("cfs_rq", "rq")
  if not (count and queue and to_fair_queue and to_queue) then
    return {}
  end
  return { offset_of("task_struct", "se") + to_fair_queue, to_queue, count - queue }
end

---@type integer[]?
local path

--- What the program at `place` is to do first; nil if that can only fire for the current task.
---@param place kperf.bpf.Place
---@return kperf.bpf.Body?
function Survey:add(place)
  if not KERNEL_KINDS[place.kind] or place.name:find("syscalls:") or place.name:find("^rawtp:sys_e") then
    return nil
  end
  path = path or path_to_count()
  if not path[1] then
    return nil
  end
  self.map = self.map or programs.map("array", self.room * POINT_SIZE)
  -- A probe that is compiled again adds its points again.
  if not self.offsets[place.name] then
    self.offsets[place.name] = #self.names * POINT_SIZE
    table.insert(self.names, place.name)
  end
  local map, at = ir.map(self.map:fd(), "survey", true), self.offsets[place.name]
  return function(b)
    local tally = b:op("add", b:move({}, map), at)
    b:when("lt", b:load(tally, 0), MOST_JUDGED, function()
      local value = b:call("get_current_task")
      for i, offset in ipairs(path) do
        value = b:peek(b:op("add", value, offset), i < #path and 8 or 4)
      end
      b:atomic_add(tally, 0, 1)
      b:when("ne", b:op("and", value, IN_INTERRUPT), 0, function()
        b:atomic_add(tally, 8, 1)
      end)
    end)
  end
end

--- Warns of the point that fired in interrupts most often, if it mostly did so.
function Survey:close()
  if not self.map then
    return
  end
  local bytes, worst = self.map:read(), nil
  local words = ffi.cast("const uint64_t *", bytes)
  for i, name in ipairs(self.names) do
    local all, interrupts = tonumber(words[2 * i - 2]), tonumber(words[2 * i - 1])
    if interrupts >= math.max(all / 2, worst and worst.interrupts or FEWEST_TELLING) then
      worst = { name = name, all = all, interrupts = interrupts }
    end
  end
  self.map:close()
  self.map = nil
  if worst then
    local cause =
      "%s: %d of %d firings were in interrupts, of which the probe saw only those under the target"
    host.warn(
      (cause .. "\n  %s"):format(
        worst.name,
        worst.interrupts,
        worst.all,
        "give bpf.on `any_task = true` to see every firing, or `false` if that is meant"
      )
    )
  end
end

---@param room integer how many points may be added
---@return kperf.bpf.Survey
function M.new(room)
  return setmetatable({ room = room, names = {}, offsets = {} }, Survey)
end

return M
