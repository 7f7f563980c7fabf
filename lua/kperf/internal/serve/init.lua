--- `kperf.serve`: sources at /metrics, and profiles at /debug/pprof/profile.
local Latch = require("kperf.internal.run.latch")
local check = require("kperf.check")
local clock = require("kperf.internal.run.clock")
local default_target = require("kperf.internal.target.default")
local errors = require("kperf.errors")
local exposition = require("kperf.internal.serve.exposition")
local handle = require("kperf.internal.handle")
local host = require("kperf.native.host")
local http = require("kperf.internal.serve.http")
local profiles = require("kperf.internal.serve.profiles")
local run = require("kperf.internal.run")
local scheduler = require("kperf.internal.run.scheduler")
local series = require("kperf.internal.serve.series")
local sources = require("kperf.internal.source")
local targets = require("kperf.internal.target")
local units = require("kperf.internal.units")

---@class kperf.ServeOptions
---@field sources? kperf.Source|table<string|integer, kperf.Source> counters and aggregations, whose rows it takes
---@field where? table<string, any> serve only such rows, as for `t:where`, of each source that has the column
---@field each? fun(rows: kperf.Table) is given each batch that it takes, before `where`
---@field host? string the IP address to listen on: "127.0.0.1" by default
---@field port? integer 9477 by default; 0 for any free one
---@field target? kperf.Target|kperf.Process what profiles are of: the command line's by default
---@field profile? boolean|kperf.SampleOptions by default whole stacks at 99 Hz, if there is a target
---@field prefix? string starts each metric's name: "kperf" by default
---@field window? string what gauges are worked out over: "15s" by default
---@field expire? string how long a series outlasts its last row: "10m" by default
---@field max_series? integer sets of labels for each source: 1,000 by default
---@field max_duration? string of a profile: "60s" by default
---@field max_profiles? integer at one time: 2 by default

--- It serves until it is closed or the run ends.
---@class kperf.Server
---@field url string such as "http://127.0.0.1:9477"
---@field port integer
---@field package sets kperf.SeriesSet[]
---@field package prefix string
---@field package listener kperf.Listener
---@field package closed kperf.Latch
local Server = {}
Server.__index = Server

local M = {}

local wrap = handle.class("server", { methods = { "wait", "close" }, fields = { "url", "port" } })

local READS_IN_A_WINDOW = 5

--- One source, a list, or sources by the names to serve them under.
---@type kperf.Check
local function check_sources(value, what)
  local named = {}
  local is_one = type(value) ~= "table" or sources.unwrap(value)
  for key, each in pairs(is_one and { value } or value) do
    local source = sources.unwrap(each) or check.refuse("each of " .. what, "a source", each)
    ---@cast source kperf.Source
    local name = type(key) == "string" and key or source.name
    for other, same in pairs(named) do
      if other == name or same == source then
        local remedy = "give each once, and by a name of its own, as in { reads = a, writes = b }"
        errors.raise("usage", ('"%s" is twice in %s'):format(name, what), remedy)
      end
    end
    named[name] = source
  end
  return named
end

local OPTIONS = {
  sources = check_sources,
  where = check.table,
  each = check.func,
  host = check.c_string,
  port = check.integer(0, 65535),
  target = function(value, what)
    return targets.check_target(value, what) and value
  end,
  profile = function(value, what)
    return type(value) == "table" and value or check.boolean(value, what) and {}
  end,
  prefix = function(value, what)
    return check.string(value, what):find("^%a[%w_]*$") and value
      or check.refuse(what, "letters, digits and _", value)
  end,
  window = units.positive_duration,
  expire = units.positive_duration,
  max_series = check.integer(1),
  max_duration = units.positive_duration,
  max_profiles = check.integer(1, 16),
}

local DEFAULTS = {
  sources = {},
  host = "127.0.0.1",
  port = 9477,
  prefix = "kperf",
  window = 15e9,
  expire = 600e9,
  max_series = 1000,
  max_duration = 60e9,
  max_profiles = 2,
}

--- What the server says of each source.
---@type { suffix: string, help: string, value: fun(set: kperf.SeriesSet): number? }[]
local HEALTH = {
  {
    suffix = "_source_lost_total",
    help = "Events that a source could not count",
    value = function(set)
      return set.source:stats().lost
    end,
  },
  {
    suffix = "_source_folded_total",
    help = "Rows served as (other), for want of room for their labels",
    value = function(set)
      return set.folded
    end,
  },
}

---@param options table
---@return kperf.SeriesSet[]
local function sets_for(options)
  local sets, taken = {}, {}
  for _, health in ipairs(HEALTH) do
    taken[options.prefix .. health.suffix] = true
  end
  for i, name in ipairs(check.sorted_keys(options.sources)) do
    sets[i] = series.new(name, options.sources[name], options)
    for _, family in ipairs(sets[i].families) do
      if taken[family.name] then
        local cause = ('cannot serve "%s": two metrics would be called %s'):format(name, family.name)
        errors.raise("usage", cause, "give the source or the column another name")
      end
      taken[family.name] = true
    end
  end
  return sets
end

--- Gives each set the conditions on the columns that it has. Raises for one that none has.
---@param sets kperf.SeriesSet[]
---@param where table<string, any>
local function share_out(sets, where)
  for name, condition in pairs(where) do
    local is_used, names = false, {}
    for _, set in ipairs(sets) do
      local rows = set.source:peek()
      if rows:has(name) then
        is_used, set.where = true, set.where or {}
        set.where[name] = condition
        rows:where(set.where) -- a mistake should show now, and not at the first scrape
      end
      for _, column in ipairs(rows:names()) do
        table.insert(names, column)
      end
    end
    if not is_used then
      errors.unknown("column", name, names)
    end
  end
end

---@param server kperf.Server
---@return kperf.Response
local function metrics(server)
  local lines = {}
  for _, set in ipairs(server.sets) do
    set:update()
    set:write(lines)
  end
  for _, health in ipairs(HEALTH) do
    local name = server.prefix .. health.suffix
    exposition.family(lines, name, "counter", health.help)
    for _, set in ipairs(server.sets) do
      exposition.sample(lines, name, exposition.label("source", set.name), health.value(set) or 0)
    end
  end
  return { status = 200, type = exposition.CONTENT_TYPE, body = table.concat(lines) }
end

--- A request that fails is told so, and the server goes on.
---@param routes table<string, kperf.Responder> by path
---@return kperf.Responder
local function router(routes)
  local index = ("kperf-lua serves %s\n"):format(table.concat(check.sorted_keys(routes), " and "))
  return function(request, gone)
    if not routes[request.path] then
      return { status = request.path == "/" and 200 or 404, body = index }
    end
    local ok, response = pcall(routes[request.path], request, gone)
    if ok then
      return response
    end
    host.warn(("cannot answer %s: %s"):format(request.path, tostring(response)))
    return { status = 500, body = "that failed: the server's log says why\n" }
  end
end

--- Waits until it is closed or the run ends.
function Server:wait()
  scheduler.wait({ self.closed })
end

--- Stops listening, and drops the requests in progress. The sources stay open.
function Server:close()
  self.listener:close()
  self.closed:set()
end

---@param server kperf.Server
---@param interval number
local function keep_reading(server, interval)
  while not server.closed.is_set and not run.ended.is_set do
    for _, set in ipairs(server.sets) do
      set:update()
    end
    scheduler.wait({ server.closed, run.ended }, clock.now() + interval)
  end
  server:close()
end

---@param given? kperf.ServeOptions
---@return kperf.Server
function M.open(given)
  local options = setmetatable(check.options(given, OPTIONS, "kperf.serve"), { __index = DEFAULTS })
  if options.profile == nil and (options.target or default_target.exists()) then
    options.profile = {}
  elseif not options.profile and not next(options.sources) then
    errors.raise("usage", "kperf.serve has nothing to serve", "give `sources`, or a target to profile")
  end
  if run.time ~= scheduler.live_time then
    errors.raise("usage", "cannot serve a recording", "give a live target: -p PID, -a or -- COMMAND")
  end
  local server =
    setmetatable({ sets = sets_for(options), prefix = options.prefix, closed = Latch.new() }, Server)
  share_out(server.sets, options.where or {})
  local routes = {
    ["/metrics"] = function()
      return metrics(server)
    end,
    ["/debug/pprof/profile"] = options.profile and profiles.responder(options) or nil,
  }
  local ip = options.host == "localhost" and DEFAULTS.host or options.host
  server.listener = http.listen(ip, options.port, router(routes))
  server.port = server.listener.address.port
  server.url = (ip:find(":") and "http://[%s]:%d" or "http://%s:%d"):format(ip, server.port)
  scheduler.start(scheduler.new(keep_reading), server, options.window / READS_IN_A_WINDOW)
  return wrap(server)
end

return M
