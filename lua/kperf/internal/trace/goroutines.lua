--- Goroutines' waits: each stretch that one spends without a thread.
local check = require("kperf.check")
local errors = require("kperf.errors")
local exits = require("kperf.internal.bpf.points.exits")
local files = require("kperf.internal.bpf.points.files")
local go = require("kperf.internal.bpf.go")
local native_links = require("kperf.native.links")
local points = require("kperf.internal.bpf.points")
local tracer = require("kperf.internal.trace.tracer")
local user = require("kperf.internal.bpf.points.user")

---@class kperf.GoroutineOptions: kperf.TraceOptions
---@field program? string the Go program's file; by default the target's own

local M = {}

local STATES = { [0] = "runnable", "parked" }

--- Indexes in struct pt_regs.
local REGISTERS =
  { x64 = { goroutine = 1, first = 10, third = 11 }, arm64 = { goroutine = 28, first = 0, third = 2 } }

--- The end comes first, so that no wait begins unable to end. Not all versions have the optional ones.
local HOOKS = {
  { func = "runtime.execute", program = "on_run" },
  { func = "runtime.ready", program = "on_ready" },
  { func = "runtime.gopark", program = "on_park" },
  { func = "runtime.goschedImpl", program = "on_yield" },
  { func = "runtime.goyield_m", program = "on_yield", is_optional = true },
  { func = "runtime.preemptPark", program = "on_yield", is_optional = true },
  { func = "runtime.exitsyscall0", program = "on_yield", is_optional = true },
  { func = "runtime.exitsyscallNoP", program = "on_yield", is_optional = true },
}

---@param options table
---@return kperf.bpf.File[]
local function go_programs(options)
  local found = {}
  for _, file in ipairs(files.find(options.program or "", options.target)) do
    found[#found + 1] = go.is_known(file) and file or nil
  end
  if #found == 0 then
    local cause = ("%s is no Go program whose goroutines can be followed"):format(
      options.program or "the target"
    )
    errors.raise("unsupported", cause, "name the Go program's file with `program`")
  end
  return found
end

--- Their names by number; nil unless all of the programs number them alike.
---@param programs kperf.bpf.File[]
---@return string[]?
local function reasons_of(programs)
  local reasons = programs[1].code:go_wait_reasons()
  for i = 2, #programs do
    if table.concat(programs[i].code:go_wait_reasons(), "\0") ~= table.concat(reasons, "\0") then
      return nil
    end
  end
  return reasons[1] and reasons or nil
end

--- The offset of the branch that ends a function's test for stack room, if it has one. The kernel emulates
--- a branch, but must single-step most instructions, at several times the cost. It is passed twice if the stack
--- grows, which only begins a wait anew.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return integer?
local function cheap_entry(file, func)
  local entry, offset = exits.entry(file, func), nil
  for _, instruction in ipairs(exits.instructions(file, func)) do
    offset = instruction.vaddr < entry and instruction.flow == "branch" and instruction.vaddr - func.vaddr
      or offset
  end
  return offset
end

---@param links kperf.native.Links
---@param descriptors kperf.TracerDescriptors
---@param file kperf.bpf.File
---@param target kperf.Target
local function attach(links, descriptors, file, target)
  for _, hook in ipairs(HOOKS) do
    local func = file.code:functions(hook.func)[1]
    if func then
      local place = { kind = "uprobe", name = hook.func, file = file, func = func, sites = {} }
      place.offset = cheap_entry(file, func)
      user.choose_sites(place)
      points.attach(links, descriptors.programs[hook.program], place, target)
    elseif not hook.is_optional then
      errors.raise("not_found", ('%s has no function "%s"'):format(file.path, hook.func), "is it obfuscated?")
    end
  end
end

---@param options table
---@return kperf.Tracer
local function describe(options)
  local programs, links = go_programs(options), native_links.new()
  local registers, reasons = REGISTERS[jit.arch], reasons_of(programs)
  options.goroutines = true
  return {
    object = "goroutines",
    noun = "waits",
    columns = {
      { name = "state", type = "name", names = STATES },
      { name = "reason", type = "name", names = reasons or {} },
      { name = "blocked", type = "unsigned", unit = "ns" },
      { name = "runqueue", type = "unsigned", unit = "ns" },
      { name = "waker_goroutine", field = "waker", type = "goroutine" },
    },
    settings = {
      goroutine_register = registers.goroutine,
      first_argument = registers.first,
      third_argument = registers.third,
      has_reasons = reasons ~= nil,
    },
    why_missed = "too many goroutines were waiting at once",
    prepare = function(descriptors)
      for _, file in ipairs(programs) do
        attach(links, descriptors, file, options.target)
      end
    end,
    on_stop = function()
      links:close()
    end,
  }
end

---@param value any
---@param what string
---@return boolean
local function check_always_on(value, what)
  return check.boolean(value, what) or check.refuse(what, "true, since each row is a goroutine's", value)
end

--- Rows have `goroutine`, `state`, `reason`, `blocked` and `runqueue` (the two parts of `dur`), and
--- `waker_goroutine`.
---@type fun(options?: kperf.GoroutineOptions): kperf.Source
M.open = tracer.register("goroutines", {
  options = { program = check.c_string, goroutines = check_always_on },
  settings = { "program" },
  describe = describe,
})

return M
