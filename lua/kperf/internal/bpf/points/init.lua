--- Probe points: from a spec such as "uprobe:libc:malloc" to the places that a program is
--- attached to.
local check = require("kperf.check")
local errors = require("kperf.errors")
local holders = require("kperf.internal.bpf.points.holders")
local host = require("kperf.native.host")
local user = require("kperf.internal.bpf.points.user")
local wildcard = require("kperf.internal.bpf.points.wildcard")

--- A point with what attaching needs. One program serves all of its sites.
---@class kperf.bpf.Place: kperf.bpf.Point
---@field sites kperf.native.Site[]
---@field entry? kperf.native.Site of a function whose tail calls lead to some of `sites`
---@field keeps_sites? boolean no cheaper site may stand in for them
---@field is_optional? boolean a wildcard matched it, so it is left out if it cannot be probed

---@class kperf.bpf.Request
---@field kind string
---@field rest string what follows the kind
---@field spec string
---@field with_copies? boolean a name also means the specialised copies, whose arguments may differ
---@field inlined? boolean a name also means the inlined calls of a function that has a symbol
---@field target? kperf.Target

local M = {}

local KINDS = {
  tracepoint = { module = "kernel", form = "tracepoint:CATEGORY:NAME" },
  rawtp = { module = "kernel", form = "rawtp:NAME" },
  kprobe = { module = "kernel", form = "kprobe:FUNCTION" },
  kretprobe = { module = "kernel", form = "kretprobe:FUNCTION" },
  fentry = { module = "kernel", form = "fentry:FUNCTION" },
  fexit = { module = "kernel", form = "fexit:FUNCTION" },
  profile = { module = "kernel", form = "profile:HZ" },
  event = { module = "kernel", form = "event:NAME:PERIOD" },
  uprobe = { module = "user", form = "uprobe:FILE:FUNCTION" },
  uretprobe = { module = "user", form = "uretprobe:FILE:FUNCTION" },
  usdt = { module = "user", form = "usdt:FILE:PROVIDER:NAME" },
}

--- What bpftrace and libbpf call them.
local ALIASES = {
  t = "tracepoint",
  tp = "tracepoint",
  rawtracepoint = "rawtp",
  raw_tp = "rawtp",
  k = "kprobe",
  kr = "kretprobe",
  kfunc = "fentry",
  kretfunc = "fexit",
  u = "uprobe",
  ur = "uretprobe",
  software = "event",
  hardware = "event",
}

--- The kind of point that `spec` starts with, if any.
---@param spec string
---@return string? kind
---@return string rest
function M.split(spec)
  local word, rest = spec:match("^%s*([%w_]+)%s*:%s*(.-)%s*$")
  word = (word or ""):lower()
  return KINDS[word] and word or ALIASES[word], rest or ""
end

--- The program or library of a point, if it is given by its name alone.
---@param spec string
---@return string?
function M.file_name(spec)
  local kind, rest = M.split(spec)
  return kind and KINDS[kind].module == "user" and rest:match("^([^:/]+):") or nil
end

---@param spec string
local function refuse_kind(spec)
  local word = spec:match("^%s*([^:]*)")
  local native = require("kperf.native.events")
  local is_tracepoint, found = pcall(native.tracepoints, spec)
  if is_tracepoint and #found > 0 and spec:find(":") then
    local remedy = ('write "tracepoint:%s"'):format(spec)
    errors.raise("usage", ('"%s" does not say what kind of probe point it is'):format(spec), remedy)
  elseif KINDS[word] then
    errors.raise("usage", ('"%s" is no whole probe point'):format(spec), "write " .. KINDS[word].form)
  end
  errors.unknown("kind of probe point", word, check.sorted_keys(KINDS))
end

--- The places that `spec` stands for, at least one. Their sites are not yet worked out for
--- returns, so this is cheap enough for a listing; `resolve` is for attaching.
---@param spec string
---@param target? kperf.Target whose files it may name
---@param options? { with_copies: boolean?, inlined: boolean? }
---@return kperf.bpf.Place[]
function M.find(spec, target, options)
  local kind, rest = M.split(spec)
  if not kind then
    refuse_kind(spec)
  elseif options and options.inlined and kind ~= "uprobe" then
    user.refuse_inlined(spec)
  end
  ---@cast kind string
  local module = require("kperf.internal.bpf.points." .. KINDS[kind].module)
  local request = { kind = kind, rest = rest, spec = spec, target = target }
  request.with_copies, request.inlined = options and options.with_copies, options and options.inlined
  local places = rest ~= "" and module[kind](request) or nil
  if not places then
    errors.raise("usage", ('"%s" is no whole probe point'):format(spec), "write " .. KINDS[kind].form)
  elseif #places == 0 then
    local remedy = ("`kperf-lua list '%s:%s*'` shows what there is"):format(kind, rest:match("^.*:") or "")
    errors.raise("not_found", ('no probe point matches "%s"'):format(spec), remedy)
  end
  ---@cast places kperf.bpf.Place[]
  return places
end

--- Calls `use` for each place. Those of a wildcard that cannot be probed are left out with one
--- warning, unless that is all of them.
---@param places kperf.bpf.Place[]
---@param use fun(place: kperf.bpf.Place)
---@return kperf.bpf.Place[] used
function M.each(places, use)
  local used, first_error = {}, nil
  for _, place in ipairs(places) do
    local ok, err = pcall(use, place)
    if ok then
      table.insert(used, place)
    elseif
      place.is_optional
      and errors.is(err)
      and (err.code == "unsupported" or err.code == "not_found")
    then
      first_error = first_error or err
    else
      error(err, 0)
    end
  end
  if #used == 0 then
    error(first_error, 0)
  elseif first_error then
    local text = "%d of %d probe points are left out, among them: %s"
    host.warn(text:format(#places - #used, #places, first_error.cause))
  end
  return used
end

local MOST_PLACES = 4096

--- The places that `spec` stands for, ready for `attach`.
---@param spec string
---@param target kperf.Target
---@param options? { unsafe: boolean?, with_copies: boolean?, inlined: boolean? }
---@return kperf.bpf.Place[]
function M.resolve(spec, target, options)
  local places = M.find(spec, target, options)
  if #places > MOST_PLACES then
    local cause = ('"%s" matches %d points, and at most %d can be probed'):format(spec, #places, MOST_PLACES)
    errors.raise("usage", cause, "narrow the pattern")
  end
  return M.each(places, function(place)
    place.is_optional = wildcard.is_pattern(spec) and #places > 1
    if place.func then
      user.choose_sites(place, options and options.unsafe)
    end
  end)
end

--- Attaches a loaded program of the place's type. It runs for at least the tasks of `target`, and
--- must itself leave out the others. After a failure, close `links`.
---@param links kperf.native.Links
---@param program integer its descriptor
---@param place kperf.bpf.Place
---@param target kperf.Target
function M.attach(links, program, place, target)
  local held = {}
  local function attach(fd, site)
    for _, pid in ipairs(links:attach(fd, site, target.native, place.name)) do
      table.insert(held, { pid = pid, fd = fd, site = site })
    end
  end
  if place.entry then
    local on_entry
    on_entry, program = links:follow_tail_calls(program)
    attach(on_entry, place.entry)
  end
  for _, site in ipairs(place.sites) do
    attach(program, site)
  end
  if links:is_inherited() then
    holders.follow_children(links, target)
  end
  for _, link in ipairs(held) do
    holders.follow(links, link.pid, function(tid)
      links:attach(link.fd, link.site, target.native, place.name, tid)
    end)
  end
end

return M
