--- Where spans begin and end: from the options of `kperf.trace.spans` to places and programs.
local closed = require("kperf.internal.bpf.points.closed")
local errors = require("kperf.errors")
local exits = require("kperf.internal.bpf.points.exits")
local host = require("kperf.native.host")
local interrupts = require("kperf.internal.source.interrupts")
local points = require("kperf.internal.bpf.points")

--- A program of bpf/spans.bpf.c, and where it runs.
---@class kperf.SpanHook
---@field program string
---@field place kperf.bpf.Place

---@class kperf.SpanEnds
---@field ends kperf.SpanHook[]
---@field beginnings kperf.SpanHook[]
---@field by_stack_pointer? boolean
---@field ends_and_begins? boolean
---@field is_go? boolean
---@field has_partial? boolean some may end at a tail call

local M = {}

local PROGRAM_OF_SITE = { uprobe = "probe", kprobe = "probe", tracepoint = "tracepoint", raw = "raw" }
local MOST_TAIL_CALLEES = 256
local MOST_CALL_SITES = 256

--- A specialised copy of a function serves as well, unless its arguments or result are read.
---@param spec string
---@param options table of `kperf.trace.spans`
---@return kperf.bpf.Place[]
local function resolve(spec, options)
  return points.resolve(spec, options.target, { with_copies = not (options.fields or options.results) })
end

---@param verb "begin"|"end"
---@param spec string
---@param options table
---@return kperf.SpanHook[]
local function hooks_at(verb, spec, options)
  local hooks = {}
  for i, place in ipairs(resolve(spec, options)) do
    local kind = PROGRAM_OF_SITE[place.sites[1].kind]
    if not kind or place.kind == "fentry" or place.kind == "fexit" then
      local cause = ('a span cannot %s at "%s"'):format(verb, spec)
      errors.raise("unsupported", cause, "use a uprobe, usdt, tracepoint, rawtp or kprobe")
    elseif interrupts.fires_in_any_task(place) then
      local cause = ('a span cannot %s at "%s", which fires under whichever task is running'):format(
        verb,
        spec
      )
      errors.raise(
        "unsupported",
        cause,
        "pair the points by a key of your own, with bpf.on and `any_task = true`"
      )
    end
    hooks[i] = { program = ("%s_at_%s"):format(verb, kind), place = place }
  end
  return hooks
end

--- The ways out of a function and of those that it jumps to, which return in its stead. A jump
--- remains only where it cannot be followed.
---@param file kperf.bpf.File
---@param func kperf.native.Function
---@return kperf.bpf.Exit[]
local function last_exits(file, func)
  local found, queue, followed = {}, exits.find(file, func), { [func.vaddr] = true }
  local room = MOST_TAIL_CALLEES
  for _, exit in ipairs(queue) do
    local callee = exit.callee and not exit.callee.is_plt and exit.callee or nil
    if callee and not followed[callee.vaddr] and room > 0 and not file.code:is_stub(callee.vaddr) then
      local ok, further = pcall(exits.find, file, callee)
      followed[callee.vaddr], room = ok, room - 1
      for _, each in ipairs(ok and further or {}) do
        table.insert(queue, each)
      end
    end
    if not (callee and followed[callee.vaddr]) then
      table.insert(found, exit)
    end
  end
  return found
end

---@param place kperf.bpf.Place
---@param program string
---@param vaddr integer
---@return kperf.SpanHook
local function hook_at(place, program, vaddr)
  local file = assert(place.file)
  local site = { kind = "uprobe", file_fd = file.fd, offset = file.code:offset(vaddr) }
  site.on_return = program == "end_after_return"
  return { program = program, place = { kind = place.kind, name = place.name, file = file, sites = { site } } }
end

---@param plan kperf.SpanEnds
---@param place kperf.bpf.Place
---@param hooked table<string, boolean> the exits that have a hook
---@return kperf.bpf.Exit? jump a tail call whose return only the caller sees
local function add_exits(plan, place, hooked)
  local file, func, jump = assert(place.file), assert(place.func), nil
  for _, exit in ipairs(last_exits(file, func)) do
    local program, key = "end_at_probe", file.fd .. " " .. exit.vaddr
    if not exit.is_return then
      program = closed.is_exit(file, exit) and "end_after_return" or "end_at_jump"
      jump = program == "end_at_jump" and exit or jump
    end
    -- A probe cannot tell whether a conditional jump will be taken.
    if not hooked[key] and not exit.is_conditional then
      hooked[key] = true
      table.insert(plan.ends, hook_at(place, program, exit.vaddr))
    end
  end
  return jump
end

--- Functions of one file that end in tail calls, and one of them as an example.
---@alias kperf.TailCallers { [integer]: integer, place: kperf.bpf.Place, jump: kperf.bpf.Exit }

--- A tail call that cannot be followed still comes back to the instruction after the function's call.
---@param plan kperf.SpanEnds
---@param functions kperf.TailCallers
local function add_callers(plan, functions)
  local place, file = functions.place, assert(functions.place.file)
  local addresses = file.is_go and {} or exits.return_addresses(file, functions, MOST_CALL_SITES)
  for _, vaddr in ipairs(addresses) do
    table.insert(plan.ends, hook_at(place, "end_in_caller", vaddr))
  end
  if #addresses == 0 then
    local text = "%s may end by jumping to %s, whose time is then left out: such rows are `partial`\n  %s"
    local callee = functions.jump.callee and functions.jump.callee.name or "another function"
    host.warn(text:format(place.name, callee, "build it with -fno-optimize-sibling-calls"))
  end
  plan.has_partial = true
end

---@param spec string
---@param options table
---@return kperf.SpanEnds
local function of_function(spec, options)
  local plan, hooked, tail_callers = { by_stack_pointer = true, beginnings = {}, ends = {} }, {}, {}
  points.each(resolve(spec, options), function(place)
    local file = assert(place.file)
    if place.offset then
      local cause = ('"%s" is inside a function, so no call begins there'):format(place.name)
      errors.raise("usage", cause, "name the function, or give `from` and `to`")
    elseif plan.is_go ~= nil and plan.is_go ~= file.is_go then
      errors.raise("unsupported", ('"%s" matches both Go and other code'):format(spec), "name one file")
    end
    local jump = add_exits(plan, place, hooked)
    if jump then
      tail_callers[file] = tail_callers[file] or { place = place, jump = jump }
      table.insert(tail_callers[file], place.func.vaddr)
    end
    plan.is_go = file.is_go
    table.insert(plan.beginnings, { program = "begin_at_probe", place = place })
  end)
  for _, functions in pairs(tail_callers) do
    add_callers(plan, functions)
  end
  return plan
end

--- Where a function's result is ready. A tail call that cannot be followed is left out, but one through
--- the PLT is followed to the file's own function of that name.
---@param place kperf.bpf.Place
---@return kperf.bpf.Place[]
function M.returns(place)
  local plan, places = { beginnings = {}, ends = {} }, {}
  local file, queue, seen, hooked = assert(place.file), { place.func }, {}, {}
  for _, func in ipairs(queue) do
    add_exits(plan, { kind = place.kind, name = place.name, file = file, func = func, sites = {} }, hooked)
    for _, exit in ipairs(last_exits(file, func)) do
      local symbol = exit.callee and exit.callee.is_plt and (exit.callee.symbol or ""):gsub("@.*", "")
      if symbol and not seen[symbol] then
        seen[symbol], queue[#queue + 1] = true, file.code:functions(symbol)[1]
      end
    end
  end
  for _, hook in ipairs(plan.ends) do
    places[#places + 1] = hook.program ~= "end_at_jump" and hook.place or nil
  end
  return places
end

--- Whether all are in Go's own functions, whose names have a package, and not in C that is linked in.
---@param hooks kperf.SpanHook[]
---@return boolean
local function are_in_go(hooks)
  for _, hook in ipairs(hooks) do
    local file, func = hook.place.file, hook.place.func
    if not (file and file.is_go and func and (func.name or ""):find(".", 1, true)) then
      return false
    end
  end
  return true
end

---@param from string
---@param to string
---@param options table
---@return kperf.SpanEnds
local function between(from, to, options)
  local beginnings, ends = hooks_at("begin", from, options), hooks_at("end", to, options)
  local same = #beginnings == #ends
  for i, hook in ipairs(beginnings) do
    same = same and hook.place.name == ends[i].place.name
  end
  local is_go = are_in_go(beginnings) and are_in_go(ends)
  return { beginnings = same and {} or beginnings, ends = ends, ends_and_begins = same, is_go = is_go }
end

--- Raises unless the options name one kind of span.
---@param options table
local function check_choice(options)
  if options.call and (options.from or options.to) or not (options.call or options.from and options.to) then
    errors.raise(
      "usage",
      "kperf.trace.spans needs either `call`, or both `from` and `to`",
      'as in call = "./server:handle"'
    )
  end
end

---@param options table checked
---@return kperf.SpanEnds
function M.plan(options)
  check_choice(options)
  if not options.call then
    return between(options.from, options.to, options)
  end
  local kind, rest = points.split(options.call)
  local call = options.call:match("^%s*(.-)%s*$")
  -- "::" and "[abi:" belong to a function's name. And a program may be called "t" or "profile".
  if not call:gsub("::", ""):gsub("%[abi:", ""):find(":") and not call:find("^uprobe:") then
    return of_function("uprobe::" .. call, options)
  elseif not kind or kind ~= "kprobe" and kind ~= "rawtp" and not rest:find(":") then
    return of_function("uprobe:" .. call, options)
  elseif kind == "uprobe" then
    return of_function(options.call, options)
  elseif kind == "kprobe" then
    return between(options.call, "kretprobe:" .. rest, options)
  end
  local cause = ('"%s" is a point, not a function that returns'):format(options.call)
  error(errors.new("usage", cause, "give it as `from`, with another as `to`"))
end

return M
