--- `bpf.on`: a function, compiled and attached at each place of a point.
local check = require("kperf.check")
local cleanup = require("kperf.internal.cleanup")
local compiler = require("kperf.internal.bpf.compiler")
local counters = require("kperf.internal.bpf.counters")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local files = require("kperf.internal.bpf.points.files")
local handle = require("kperf.internal.handle")
local host = require("kperf.native.host")
local interrupts = require("kperf.internal.source.interrupts")
local later = require("kperf.internal.bpf.points.later")
local links = require("kperf.native.links")
local nesting = require("kperf.internal.bpf.nesting")
local objects = require("kperf.internal.bpf.objects")
local points = require("kperf.internal.bpf.points")
local run = require("kperf.internal.run")
local surveys = require("kperf.internal.bpf.survey")
local targets = require("kperf.internal.target")

---@class kperf.bpf.ProbeOptions
---@field target? kperf.Target|kperf.Process the command line's by default
---@field any_task? boolean run whichever task is current, and leave choosing to `bpf.is_target`. A point
--- that fires in interrupts needs it to be `true` or `false`, unless the target is the machine
---@field inlined? boolean also probe the inlined calls of a function that has a symbol
---@field later? boolean if the library that it names cannot be found, wait for the target to load it
---@field max_turns? integer how often a loop may turn, if that is known only at run time (default: 256)
---@field paused? boolean attach it without starting it
---@field unsafe? boolean allow a return probe that an exception or a switch of coroutines makes fatal

--- A function that runs in the kernel, until it is closed or its target or the run ends.
---@class kperf.bpf.Probe
---@field points string[] where it is attached, without wildcards
---@field package spec string
---@field package target kperf.Target
---@field package programs kperf.bpf.Program[] one for each of `points`
---@field package retired kperf.bpf.Program[] its earlier ones, which are closed and still count
---@field package links kperf.native.Links
---@field package replaced kperf.native.Links[] those of its earlier programs, which are switched off
---@field package is_raw boolean whether it is attached only to raw tracepoints
---@field package scopes kperf.native.Scope[]
---@field package watches { close: fun() }[] for libraries that are not yet loaded
---@field package awaited table<string, true> the points that are attached nowhere yet
---@field package survey kperf.bpf.Survey
---@field package readers_served table<kperf.bpf.Object, integer> by map, to how many objects it sends kept stacks
---@field package attach_again fun()
---@field package has_counters? boolean
---@field package on_end fun()
---@field package is_on? boolean
---@field package is_closed? boolean
local Probe = {}
Probe.__index = Probe

local wrap = handle.class("probe", {
  methods = { "start", "pause", "close", "stats", "explain" },
  fields = { "points" },
})

--- The probes that put stacks in maps.
---@type table<kperf.bpf.Probe, true>
local keepers = {}

--- Those that are attached, the oldest first.
---@type kperf.bpf.Probe[]
local attached_probes = {}

local FAULTS = {
  failed_reads = "%d firings were abandoned at %s, which could not read its memory\n"
    .. "  the pointer was wrong, or its page was not yet in memory; a system call's exit finds it there",
  zero_divisions = "%d firings were abandoned at %s, which divided by zero\n  test the divisor first",
  crowded = "%d firings were abandoned at %s, for want of kernel memory\n  use shorter strings or fewer stacks",
  long_loops = "%d firings were abandoned at %s, whose loop turned too often\n  leave it sooner, or raise `max_turns`",
  skipped = "%d firings of %s were skipped by the kernel, since they interrupted a probe\n"
    .. "  such firings may belong to any task; a shorter probe is interrupted less often",
  cut_strings = "%d strings were cut at %s\n"
    .. "  give bpf.str or bpf.bytes a larger size; a joined string has at most 1,024 bytes",
}

---@param probe kperf.bpf.Probe
---@return table<string, integer> totals
---@return table<string, string> where
local function faults(probe)
  local totals, where = {}, {}
  for name in pairs(FAULTS) do
    totals[name] = 0
  end
  for _, programs in ipairs({ probe.retired, probe.programs }) do
    for _, program in ipairs(programs) do
      local own = program:faults()
      for name in pairs(FAULTS) do
        totals[name], where[name] = totals[name] + own[name], own.where[name] or where[name]
      end
    end
  end
  return totals, where
end

--- `abandoned` is how many firings stopped half way: the sum of `failed_reads`, `zero_divisions`,
--- `long_loops` and `crowded`.
--- `cut_strings` counts strings that did not fit, and `skipped` the firings that the kernel left
--- out. They outlast `close`.
---@return table<string, integer>
function Probe:stats()
  local stats = faults(self)
  stats.abandoned = stats.failed_reads + stats.zero_divisions + stats.long_loops + stats.crowded
  stats.points = #self.points
  return stats
end

--- Its instructions, beside the lines that they come from.
---@return string
function Probe:explain()
  local parts = {}
  for i, program in ipairs(self.programs) do
    parts[i] = self.points[i] .. "\n" .. program:explain()
  end
  return table.concat(parts, "\n")
end

---@param probe kperf.bpf.Probe
---@param on boolean
local function switch(probe, on)
  probe.is_on = on
  for _, program in ipairs(not probe.is_closed and probe.programs or {}) do
    program:enable(on)
  end
end

--- The latest first, here and among probes: see kp_links_close.
---@param probe kperf.bpf.Probe
local function detach(probe)
  probe.links:close()
  while probe.replaced[1] do
    table.remove(probe.replaced):close()
  end
end

--- Lets a paused probe run again.
---@return kperf.bpf.Probe self
function Probe:start()
  switch(self, true)
  return self
end

--- Keeps the function from running until `start`. It stays attached, which still costs a little.
---@return kperf.bpf.Probe self
function Probe:pause()
  switch(self, false)
  return self
end

--- Detaches it, and warns of firings that were abandoned.
function Probe:close()
  if self.is_closed then
    return
  end
  switch(self, false)
  self.is_closed, keepers[self] = true, nil
  for i = #attached_probes, 1, -1 do
    if attached_probes[i] == self then
      table.remove(attached_probes, i)
    end
  end
  run.disown(self)
  run.ended:forget(self.on_end)
  self.target.ended:forget(self.on_end)
  detach(self)
  for _, scope in ipairs(self.scopes) do
    scope:close()
  end
  for _, watch in ipairs(self.watches) do
    watch.close()
  end
  for _, spec in ipairs(check.sorted_keys(self.awaited)) do
    host.warn(spec .. ": the target was never seen to load that library\n  check the name, or give its path")
  end
  if self.has_counters then
    counters.release(self)
  end
  for _, program in ipairs(self.programs) do
    program:close()
    for _, object in ipairs(program.objects) do
      ---@cast object kperf.bpf.ScriptObject
      if object.review then
        object.review()
      end
    end
  end
  self.survey:close()
  local totals, where = faults(self)
  for _, name in ipairs(check.sorted_keys(where)) do
    host.warn(
      self.spec .. ": " .. FAULTS[name]:format(totals[name], where[name]):gsub("^1 (%a+)s were", "1 %1 was")
    )
  end
end

--- Detaches the probes whose time is over.
local function detach_ended()
  local ended, others = {}, {}
  for _, probe in ipairs(attached_probes) do
    if run.ended.is_set or probe.target.ended.is_set then
      switch(probe, false)
      table.insert(ended, probe)
    else
      table.insert(others, probe)
    end
  end
  attached_probes = others
  for i = #ended, 1, -1 do
    detach(ended[i])
  end
end

-- Each such program runs at every system call.
local MOST_RAW_SYSCALLS = 8

--- The raw tracepoints of all system calls are cheaper to run and to close than that of one.
---@param places kperf.bpf.Place[]
local function prefer_raw_syscalls(places)
  for _, place in ipairs(#places <= MOST_RAW_SYSCALLS and places or {}) do
    local side, name = place.name:match("^tracepoint:syscalls:(sys_%l+)_(.*)$")
    place.syscall = side and not place.keeps_sites and require("kperf.native.syscalls")[name] or nil
    place.sites = place.syscall and { { kind = "raw", name = side } } or place.sites
  end
end

---@param fn function
---@param context kperf.bpf.Context
---@param place kperf.bpf.Place
---@return kperf.bpf.Program
local function compile(fn, context, place)
  local side = not place.keeps_sites and place.name:match("^tracepoint:raw_syscalls:(.*)$") or nil
  context.point, place.any_syscall = place, side ~= nil
  if side then
    local fits, program = pcall(compiler.compile, fn, context)
    if fits then
      place.sites = { { kind = "raw", name = side } }
      return program
    end
    place.any_syscall = false
  end
  return compiler.compile(fn, context)
end

local ONLY_IN_TARGET = " asks bpf.is_target, but runs only while a task of the target is current\n"
  .. "  give bpf.on the option `any_task = true`, or `false` if that is meant"

---@param place kperf.bpf.Place
local function refuse_bystanders(place)
  local cause = '"%s" fires in interrupts or for other tasks, so the target is seldom the current one'
  local remedy =
    "give bpf.on `any_task = true` to see every firing, or `false` for only those under the target"
  errors.raise("usage", cause:format(place.name), remedy)
end

---@type kperf.Target?
local machine

---@param probe kperf.bpf.Probe
---@param places kperf.bpf.Place[]
---@param fn function
---@param options kperf.bpf.ProbeOptions
local function attach(probe, places, fn, options)
  local any_task = options.any_task
  local target, join = probe.target, require("kperf.native.ring").scope
  machine = machine or any_task and targets.new({ all = true }) or nil
  local watched = any_task and machine or target
  probe.scopes = probe.scopes[1] and probe.scopes
    or { join(target.native), any_task and join(watched.native) or nil }
  local context = { scope = probe.scopes[#probe.scopes]:describe(), max_turns = options.max_turns }
  function context.target_map()
    if any_task == nil and target.pid then
      host.warn(probe.spec .. ONLY_IN_TARGET)
    end
    return probe.scopes[1]:describe().map
  end
  function context.stack_readers(map)
    local readers = { map.own_reader and map:own_reader(target) }
    for _, reader in ipairs(map.stack_readers or {}) do
      -- One that has ended has no maps to give.
      readers[#readers + 1] = pcall(reader.maps, reader) and reader or nil
    end
    probe.readers_served[map], keepers[probe] = #(map.stack_readers or {}), true
    return readers
  end
  function context.counter(event)
    probe.has_counters = true
    return counters.use(probe, event, target)
  end
  prefer_raw_syscalls(places)
  points.each(places, function(place)
    local is_anywhere = interrupts.fires_in_any_task(place)
    -- An interrupt that lands on the host is not the host's doing, and as it leaves a CPU another task arrives.
    local is_about_others = is_anywhere or any_task and place.name:find(":sched_switch$") ~= nil
    context.admits_all = is_about_others and links.is_machine(watched.native)
    if is_anywhere and not context.admits_all and any_task == nil then
      refuse_bystanders(place)
    end
    local is_open_question = any_task == nil and not links.is_machine(watched.native)
    context.prologue = is_open_question and probe.survey:add(place) or nil
    objects.compile_for(target)
    local program = compile(fn, context, place)
    -- All start together, and one that is attached at only some of its sites never does.
    program:enable(false)
    cleanup.on_error(function()
      nesting.check(program.objects, place)
      points.attach(probe.links, program.fd, place, watched)
    end, function()
      program:close()
    end)
    for _, site in ipairs(place.sites) do
      probe.is_raw = probe.is_raw and site.kind == "raw"
    end
    table.insert(probe.programs, program)
    table.insert(probe.points, place.name)
  end)
end

--- Replaces a probe's programs by new ones.
---@param probe kperf.bpf.Probe
local function compile_again(probe)
  local old = { links = probe.links, scopes = probe.scopes, programs = probe.programs }
  probe.links, probe.scopes, probe.programs, probe.points = links.new(), {}, {}, {}
  cleanup.after(probe.attach_again, function()
    for _, program in ipairs(old.programs) do
      program:enable(false)
      program:close()
      table.insert(probe.retired, program)
    end
    switch(probe, probe.is_on or false)
    -- Now that it is not the latest there, leaving a raw tracepoint would take tens of milliseconds.
    if probe.is_raw then
      table.insert(probe.replaced, old.links)
    else
      old.links:close()
    end
    for _, scope in ipairs(old.scopes) do
      scope:close()
    end
  end)
end

--- Compiles again each probe whose kept stacks a later one has given a new reader: see compiler/kept.lua.
local function serve_new_readers()
  for probe in pairs(keepers) do
    local is_outdated = false
    for map, count in pairs(probe.readers_served) do
      is_outdated = is_outdated or count < #(map.stack_readers or {})
    end
    if is_outdated then
      compile_again(probe)
    end
  end
end

--- Once the target has loaded the library that `spec` names, probes it too unless it is the one that was guessed.
---@param probe kperf.bpf.Probe
---@param spec string
---@param places kperf.bpf.Place[] all of the probe's
---@param guessed kperf.bpf.Place[] those of `spec`
---@param fn function
---@param options kperf.bpf.ProbeOptions
local function await_library(probe, spec, places, guessed, fn, options)
  local function add(file)
    local added = {}
    for _, place in ipairs(points.resolve(spec, probe.target, options)) do
      added[#added + 1] = later.covers({ place }, file) and place or nil
    end
    if #added == 0 then
      errors.raise("not_found", "it has no such point", "check the name")
    end
    attach(probe, added, fn, options)
    for _, place in ipairs(added) do
      table.insert(places, place)
    end
    switch(probe, probe.is_on or false)
    serve_new_readers()
  end
  local watch = later.watch(assert(points.file_name(spec)), probe.target, function(found)
    probe.awaited[spec] = nil
    for _, file in ipairs(found) do
      if not later.covers(guessed, file) then
        local ok, err = pcall(add, file)
        local outcome = ok and "is probed only from now on\n  give that path to see its first calls too"
          or "cannot be probed: " .. tostring(err)
        host.warn(("%s: the target has loaded %s, which %s"):format(spec, file.path, outcome))
      end
    end
  end)
  table.insert(probe.watches, watch)
end

--- Whether `later` applies to a point: its library is nowhere to be found.
---@param spec string
---@param target kperf.Target
---@param options kperf.bpf.ProbeOptions
---@return boolean
local function must_wait(spec, target, options)
  local name = points.file_name(spec)
  if options.later and (not name or links.is_machine(target.native)) then
    local remedy = "it is for a library that is given by its name, in a target other than the machine"
    errors.raise("usage", ('`later` has no effect on "%s"'):format(spec), remedy)
  end
  return options.later and name and not pcall(files.find, name, target) or false
end

local OPTIONS = {
  target = targets.check_target,
  any_task = check.boolean,
  paused = check.boolean,
  unsafe = check.boolean,
  inlined = check.boolean,
  later = check.boolean,
  max_turns = check.integer(1, 8000),
}

local M = {}

---@param specs string[]
---@param fn function
---@param options kperf.bpf.ProbeOptions
---@param resolve fun(spec: string, target: kperf.Target, options: table): kperf.bpf.Place[]
---@return kperf.bpf.Probe
local function new(specs, fn, options, resolve)
  local target = options.target or default_target.get("bpf.on") --[[@as kperf.Target]]
  local probe =
    setmetatable({ spec = specs[1], target = target, points = {}, programs = {}, retired = {} }, Probe)
  -- A recording has the rows that it made then.
  if target.recording or target.ended.is_set or run.ended.is_set then
    probe.is_closed = true
    return wrap(probe)
  end
  local places, guesses = {}, {}
  for _, spec in ipairs(specs) do
    local found = must_wait(spec, target, options) and {} or resolve(spec, target, options)
    for _, place in ipairs(found) do
      table.insert(places, place)
    end
    local first = found[1]
    guesses[spec] = (not first or first.file and first.file.is_guess and not first.keeps_sites) and found
      or nil
  end
  probe.watches, probe.awaited, probe.replaced, probe.is_raw = {}, {}, {}, true
  probe.links, probe.scopes, probe.survey = links.new(), {}, surveys.new(#places)
  function probe.on_end()
    detach_ended()
    probe:close()
  end
  probe.readers_served = {}
  function probe.attach_again()
    if places[1] then
      attach(probe, places, fn, options)
    end
  end
  -- Objects that no probe uses yet end with this target.
  objects.compile_for(target)
  cleanup.on_error(function()
    probe.attach_again()
    serve_new_readers()
  end, function()
    probe:close()
  end)
  for spec, guessed in pairs(links.is_machine(target.native) and {} or guesses) do
    probe.awaited[spec] = not guessed[1] or nil
    await_library(probe, spec, places, guessed, fn, options)
  end
  switch(probe, not options.paused)
  run.restart_duration()
  run.own(probe)
  table.insert(attached_probes, probe)
  run.ended:listen(probe.on_end)
  target.ended:listen(probe.on_end)
  return wrap(probe)
end

---@param specs any
---@param fn any
---@param given any
---@return kperf.bpf.Probe
function M.new(specs, fn, given)
  specs = check.list_of(check.c_string)(specs, "the point of bpf.on")
  check.func(fn, "the second argument of bpf.on")
  if #specs == 0 then
    check.refuse("the point of bpf.on", "a probe point or a list of them", specs, "this list is empty")
  end
  return new(specs, fn, check.options(given, OPTIONS, "bpf.on"), points.resolve)
end

--- A probe on exactly the sites of a place, where another program is to run with it.
---@param place kperf.bpf.Place
---@param fn function
---@param target kperf.Target
---@return kperf.bpf.Probe
function M.at(place, fn, target)
  place.keeps_sites = true
  return new({ place.name }, fn, { target = target, any_task = false }, function()
    return { place }
  end)
end

return M
