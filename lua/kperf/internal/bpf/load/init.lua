--- `bpf.load`: a user's own BPF object, as clang compiles it from C.
local check = require("kperf.check")
local default_target = require("kperf.internal.target.default")
local entries = require("kperf.native.entries")
local errors = require("kperf.errors")
local handle = require("kperf.internal.handle")
local host = require("kperf.native.host")
local links = require("kperf.native.links")
local load_buffer = require("kperf.internal.bpf.load.buffer")
local maps = require("kperf.internal.bpf.load.map")
local native = require("kperf.native.user_object")
local points = require("kperf.internal.bpf.points")
local registry = require("kperf.internal.source.registry")
local run = require("kperf.internal.run")
local shapes = require("kperf.internal.bpf.load.shapes")
local targets = require("kperf.internal.target")

---@class kperf.bpf.LoadOptions
---@field globals? table<string, any> first values, of constants too
---@field attach? false|table<string, string|false> by program: a probe point, or false to leave it out. The
--- others go where their sections say, and with `attach = false` nowhere
---@field target? kperf.Target|kperf.Process whose files points may name, and with which the programs end
---@field unsafe? boolean as for `bpf.on`

--- Its programs run for every task, until it is closed or its target or the run ends. Its maps and
--- variables stay until it is closed.
---@class kperf.bpf.LoadedObject
---@field programs string[] their names
---@field globals table<string, any> its variables, to read and write
---@field maps table<string, kperf.bpf.LoadedMap>
---@field package native kperf.native.UserObject
---@field package types? kperf.native.Types
---@field package options kperf.bpf.LoadOptions
---@field package target kperf.Target
---@field package links? kperf.native.Links until it is detached
---@field package streamed table<string, boolean>
---@field package on_end fun()
local Object = {}
Object.__index = Object

local wrap = handle.class("BPF object", {
  methods = { "attach", "stream", "close" },
  fields = { "programs", "globals", "maps" },
})

---@generic T
---@param known table<string, T>
---@param kind string
---@param name any
---@return T
local function pick(known, kind, name)
  return known[name] or errors.unknown(kind, name, check.sorted_keys(known), "not_found")
end

--- The point that a section such as "uretprobe/libc.so.6:open" names. libbpf would use the kernel's return
--- probe for it, which can end the probed program.
---@param object kperf.bpf.LoadedObject
---@param section string
---@return string?
local function return_point(object, section)
  local kind, place = section:match("^%??([^/]+)/(.+)$")
  if object.options.unsafe or not kind then
    return nil
  elseif kind == "uretprobe" then
    return "uretprobe:" .. place
  elseif kind:find("^uretprobe%.") or kind:find("^uprobe%.session") then
    local cause = ('the section "%s" needs the kernel\'s return probe, which can end a program'):format(
      section
    )
    errors.raise("unsupported", cause, 'use SEC("uretprobe/FILE:FUNCTION"), or pass `unsafe = true`')
  end
end

--- Attaches a program to a probe point of its type, or without one where its section says.
---@param program string
---@param point? string
function Object:attach(program, point)
  local about = pick(self.native:programs(), "program", program)
  if about.fd < 0 then
    errors.raise("usage", ('the program "%s" is not loaded'):format(program), "do not leave it out")
  elseif not self.links then
    return
  end
  point = point or return_point(self, about.section)
  if point == nil and not self.native:attach(program) then
    local cause = ('the section "%s" of "%s" names no place'):format(about.section, program)
    errors.raise("usage", cause, "give a probe point")
  end
  local done = {}
  local places = point and points.resolve(check.c_string(point, "the point"), self.target, self.options)
  for _, place in ipairs(places or {}) do
    if place.kind ~= "usdt" or not about.section:find("^%??usdt") then
      points.attach(self.links, about.fd, place, self.target)
    elseif not done[place.file.fd .. place.name] then
      done[place.file.fd .. place.name] = true
      self.native:attach_usdt(program, place.file.fd, place.name:match("([^:]*):([^:]*)$"))
    end
  end
end

--- The records of a ring buffer or a perf event array, as a source with a column for each member.
--- `time` is when a record arrived, unless it has a member of that name.
---@param map string
---@param type string the records', such as "struct event"
---@param options? kperf.bpf.BufferOptions
---@return kperf.Source
function Object:stream(map, type, options)
  local about = pick(self.native:maps(), "map", map)
  if about.kind ~= "ringbuf" and about.kind ~= "perf_event_array" then
    local cause = ('"%s" is a map of the type %s, and no buffer'):format(map, about.kind)
    errors.raise("usage", cause, ("read it with .maps.%s:peek()"):format(map))
  elseif self.streamed[map] then
    errors.raise("usage", ('"%s" already has a source'):format(map), "each record can be taken only once")
  end
  type = check.c_string(type, "the type of the records")
  local source = registry.register("stream", {
    call = "bpf.stream",
    options = { types = check.table, symbols = check.c_string },
    settings = { "symbols", "types" },
    implied_target = function()
      return self.target
    end,
    driver = function(checked)
      checked.name = checked.is_named and checked.name or map
      return load_buffer.open(about.fd, self.types, type, checked)
    end,
  })(options)
  self.streamed[map] = true
  return source
end

---@param object kperf.bpf.LoadedObject
local function detach(object)
  if object.links then
    run.ended:forget(object.on_end)
    object.target.ended:forget(object.on_end)
    object.links:close()
    object.links = nil
    object.native:detach()
  end
end

--- Detaches its programs, and frees it.
function Object:close()
  detach(self)
  run.disown(self)
  self.native:close()
end

---@param object kperf.bpf.LoadedObject
---@param is_loaded fun(): boolean
---@return table<string, any>
local function globals_of(object, is_loaded)
  local variables = {}
  for section, map in pairs(object.native:maps()) do
    for _, variable in ipairs(map) do
      variables[variable.name] =
        { section = section, map = map, type = variable.type, offset = variable.offset }
    end
  end
  local function find(name)
    local variable = pick(variables, "variable", name)
    variable.shape = variable.shape or shapes.of(assert(object.types), variable.type)
    return variable
  end
  return setmetatable({}, {
    __index = function(_, name)
      local variable = find(name)
      local bytes = assert(entries.get(object.native:fd(variable.section), "\0\0\0\0"))
      return shapes.decode({ shape = variable.shape }, bytes, variable.offset)
    end,
    __newindex = function(_, name, value)
      local variable = find(name)
      if variable.map.is_constant and is_loaded() then
        errors.raise(
          "usage",
          ('"%s" is a constant'):format(name),
          "set it in the option `globals` of bpf.load"
        )
      end
      local bytes = shapes.encode(variable.shape, value, ('the variable "%s"'):format(name))
      object.native:write(variable.section, variable.offset, bytes)
    end,
  })
end

---@param object kperf.bpf.LoadedObject
---@return table<string, kperf.bpf.LoadedMap>
local function maps_of(object)
  local all = {}
  for name, about in pairs(object.native:maps()) do
    all[name] = not about.is_section
        and maps.new(name, about, object.types, function()
          return object.native:fd(name)
        end)
      or nil
  end
  return setmetatable(all, {
    __index = function(_, name)
      errors.unknown("map", name, check.sorted_keys(all), "not_found")
    end,
  })
end

---@param object kperf.bpf.LoadedObject
local function start(object)
  local options, programs = object.options, object.native:programs()
  local chosen = options.attach or {}
  object.programs = check.sorted_keys(programs)
  object.globals = globals_of(object, function()
    return object.maps ~= nil
  end)
  for name, value in pairs(options.globals or {}) do
    object.globals[name] = value
  end
  for name, point in pairs(chosen) do
    pick(programs, "program", name)
    if point == false then
      object.native:leave_out(name)
    end
  end
  object.native:load()
  object.maps = maps_of(object)

  local any = options.attach == false
  for name, about in pairs(options.attach ~= false and object.native:programs() or {}) do
    local point = chosen[name] or about.fd >= 0 and return_point(object, about.section)
    if point then
      object:attach(name, point --[[@as string]])
    end
    any = not not point or about.fd >= 0 and object.native:attach(name) or any
  end
  if not any then
    host.warn("bpf.load: no program's section names a place\n  give one in `attach`, or `attach = false`")
  end
end

local OPTIONS = {
  globals = check.table,
  attach = function(value, what)
    return value and check.table(value, what)
  end,
  target = targets.check_target,
  unsafe = check.boolean,
}

local M = {}

---@param path any
---@param given any
---@return kperf.bpf.LoadedObject
function M.new(path, given)
  local options = check.options(given, OPTIONS, "bpf.load")
  local target = options.target
    or default_target.exists() and default_target.get("bpf.load")
    or targets.new({ all = true })
  if target.recording then
    errors.raise("usage", "bpf.load cannot run on a recording", "read the rows that it stored with :table()")
  end
  local object = setmetatable({ options = options, target = target, streamed = {} }, Object)
  object.native = native.open(check.c_string(path, "the path of bpf.load"))
  object.links = links.new()
  function object.on_end()
    detach(object)
  end
  local types = object.native:types()
  object.types = types and require("kperf.native.btf").parse(types)
  local started, err = pcall(start, object)
  if not started then
    object:close()
    error(err, 0)
  end
  run.own(object)
  run.ended:listen(object.on_end)
  target.ended:listen(object.on_end)
  return wrap(object)
end

return M
