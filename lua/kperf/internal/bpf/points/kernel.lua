--- The kernel's probe points. Each function gives the places of one kind, or nil for a spec of
--- the wrong form.
local errors = require("kperf.errors")
local events = require("kperf.native.events")
local uv = require("luv")
local wildcard = require("kperf.internal.bpf.points.wildcard")

---@alias kperf.bpf.Finder fun(request: kperf.bpf.Request): kperf.bpf.Place[]?

---@type table<string, kperf.bpf.Finder>
local M = {}

function M.tracepoint(request)
  local is_pattern = wildcard.is_pattern(request.rest)
  if not is_pattern and not request.rest:find("^[^:]+:[^:]+$") then
    return nil
  end
  local names = events.tracepoints(wildcard.for_shell(request.rest))
  if #names == 0 and not is_pattern then
    events.parse(request.rest)
  end
  local places = {}
  for _, name in ipairs(names) do
    if not (is_pattern and name:find("^ftrace:")) then
      table.insert(places, {
        kind = "tracepoint",
        name = "tracepoint:" .. name,
        format = events.format(name),
        sites = { { kind = "tracepoint", name = name } },
      })
    end
  end
  return places
end

---@param pattern string
---@return string[]
local function raw_tracepoints(pattern)
  local names = {}
  for _, full in ipairs(events.tracepoints("*:" .. wildcard.for_shell(pattern))) do
    local system, name = full:match("^(.-):(.*)$")
    names[#names + 1] = system ~= "syscalls" and system ~= "ftrace" and name or nil
  end
  return names
end

function M.rawtp(request)
  local pattern = request.rest:match("[^:]*$")
  local places = {}
  for i, name in ipairs(wildcard.is_pattern(pattern) and raw_tracepoints(pattern) or { pattern }) do
    local site = { kind = "raw", name = name }
    places[i] = { kind = "rawtp", name = "rawtp:" .. name, target = name, sites = { site } }
  end
  return places
end

--- The kernel's functions, less the parts that compilers split off them.
---@param pattern string
---@return string[]
local function kernel_functions(pattern)
  local matches, names, seen = wildcard.matcher(pattern), {}, {}
  for line in io.lines("/proc/kallsyms") do
    local name = line:match("^%x+ [tTwW] ([%a_]%S*)")
    if name and not seen[name] and matches(name) and not name:find("^__pfx_") and not name:find("%.cold") then
      seen[name] = true
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names
end

function M.kprobe(request)
  if not uv.fs_stat("/sys/bus/event_source/devices/kprobe") then
    local cause = ('cannot probe "%s": this kernel was built without kprobes'):format(request.spec)
    errors.raise("unsupported", cause, "use a tracepoint: `kperf-lua list 'tracepoint:*'` shows them")
  end
  local pattern, offset = request.rest:match("^([^+]+)%+(%w+)$")
  pattern = pattern or request.rest
  if offset and (request.kind == "kretprobe" or not offset:find("^%d+$") and not offset:find("^0x%x+$")) then
    return nil
  end
  local names = kernel_functions(pattern)
  if #names == 0 and not wildcard.is_pattern(pattern) then
    errors.unknown("kernel function", pattern, kernel_functions(pattern:sub(1, 3) .. "*"), "not_found")
  end
  local places = {}
  for i, name in ipairs(names) do
    places[i] = {
      kind = request.kind,
      name = request.kind .. ":" .. name .. (offset and "+" .. offset or ""),
      target = name,
      sites = {
        { kind = "kprobe", name = name, offset = tonumber(offset), on_return = request.kind == "kretprobe" },
      },
    }
  end
  return places
end
M.kretprobe = M.kprobe

function M.fentry(request)
  local pattern = request.rest
  local places = {}
  for i, name in ipairs(wildcard.is_pattern(pattern) and kernel_functions(pattern) or { pattern }) do
    places[i] =
      { kind = request.kind, name = request.kind .. ":" .. name, target = name, sites = { { kind = "raw" } } }
  end
  return places
end
M.fexit = M.fentry

---@param text string?
---@return integer?
local function positive(text)
  local number = tonumber(text)
  return number and number >= 1 and number % 1 == 0 and number <= 2 ^ 53 and number or nil
end

function M.profile(request)
  local hz = positive((request.rest:lower():gsub("^hz:", ""):gsub("%s*hz$", "")))
  local site = { kind = "event", name = "cpu-clock", hz = hz }
  return hz and { { kind = "profile", name = ("profile:%d"):format(hz), sites = { site } } }
end

function M.event(request)
  local name, count = request.rest:match("^(.+):([^:]+)$")
  local period = positive(count)
  if not period then
    return nil
  end
  local tracepoint = events.parse(name).tracepoint
  if tracepoint then
    errors.raise("usage", ('"%s" is a tracepoint'):format(name), ('write "tracepoint:%s"'):format(tracepoint))
  end
  local site = { kind = "event", name = name, period = period }
  return { { kind = "event", name = "event:" .. request.rest, sites = { site } } }
end

return M
