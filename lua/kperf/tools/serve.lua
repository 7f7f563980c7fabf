--- Serves counters to Prometheus, and profiles to pprof, Parca and Pyroscope.
local errors = require("kperf.errors")
local kperf = require("kperf")

local DEFAULT_EVENTS = "task-clock,context-switches,page-faults,cycles,instructions"

local tool = kperf.tool.new({
  about = "Publishes counters at /metrics, and profiles at /debug/pprof/profile?seconds=N.",
  examples = [[
   kperf-lua serve -a
   kperf-lua serve -M ipc --per cgroup -G system.slice/nginx.service --port 9500
   kperf-lua serve --load latency.lua -p 1234
   go tool pprof -top 'http://127.0.0.1:9477/debug/pprof/profile?seconds=10']],
  shared = "event metrics per only hz symbols",
  options = {
    event = { list = true, help = "Events in perf's syntax; may be repeated." },
    hz = { min = 0, default = 99, help = "Samples a second in profiles; 0 serves none." },
    load = {
      list = true,
      metavar = "FILE",
      help = "A script that returns more sources by name; may be repeated.",
    },
    only = { help = "Serve only such rows at /metrics; * matches any text. May be repeated." },
    host = {
      default = "127.0.0.1",
      metavar = "IP",
      help = "The address to listen on. Whoever can reach it can see the target's stacks.",
    },
    port = { type = "integer", default = 9477, help = "0 picks a free one." },
    window = { type = "duration", default = "15s", help = "The time that metrics are computed over." },
    max_duration = {
      type = "duration",
      default = "60s",
      help = "The longest profile that a client may ask for.",
    },
    max_profiles = {
      type = "integer",
      default = 2,
      metavar = "N",
      help = "The most profiles that may run at one time.",
    },
    max_series = {
      type = "integer",
      default = 1000,
      metavar = "N",
      help = "The most label sets for each source.",
    },
  },
})
local options = tool.options
if options.hz == 0 then
  tool:refuse("max_duration max_profiles symbols", "with -F 0, which serves no profiles")
end

local uses_defaults = #options.event + #options.metrics == 0
local counted = {
  events = uses_defaults and DEFAULT_EVENTS or options.event,
  metrics = options.metrics,
  per = (tool:per()),
}
local sources = { count = (kperf.tool.count(counted, { quiet = uses_defaults })) }
for _, path in ipairs(options.load) do
  local more = kperf.tool.run_file(path)
  if type(more) ~= "table" then
    local cause = ("cannot load sources from %s: it returns no table"):format(path)
    errors.raise("usage", cause, "give a script that ends in `return { name = source }`")
  end
  for name, source in pairs(more) do
    sources[sources[name] and #sources + 1 or name] = source
  end
end

local columns, where = {}, {}
for _, source in pairs(next(tool.only) and sources or {}) do
  table.insert(columns, source:peek())
end
tool:check_only(unpack(columns))
for _, rows in ipairs(columns) do
  for name, condition in pairs(tool:conditions(rows) or {}) do
    where[name] = condition
  end
end

local server = kperf.serve({
  where = where,
  each = function(rows)
    -- Filtered only for the warning of a value that no row has.
    tool:filter(rows)
  end,
  sources = sources,
  host = options.host,
  port = options.port,
  profile = options.hz ~= 0 and { hz = options.hz, symbols = options.symbols },
  window = options.window,
  max_duration = options.max_duration,
  max_profiles = options.max_profiles,
  max_series = options.max_series,
})
print("serving " .. server.url)

if next(tool.only) then
  kperf.sleep(options.window)
  tool:filter(sources.count:peek())
  tool:warn_unmatched()
end
