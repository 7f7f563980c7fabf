--- Serve counters to Prometheus, and profiles to pprof, Parca and Pyroscope
local count = require("kperf.internal.count")
local kperf = require("kperf")

local options = kperf.options({
  "Publishes counters at /metrics, and profiles at /debug/pprof/profile?seconds=N.",
  [[
Examples:
   kperf-lua serve -a
   kperf-lua serve -M ipc --per cgroup -G system.slice/nginx.service --port 9500
   kperf-lua serve --load latency.lua -p 1234
   go tool pprof -top 'http://127.0.0.1:9477/debug/pprof/profile?seconds=10']],
  event = { short = "e", list = true, help = "Events, as perf spells them; may be repeated." },
  metrics = { short = "M", list = true, help = "Metrics or their categories; may be repeated." },
  per = {
    list = true,
    metavar = "KEY",
    help = "Label by " .. table.concat(count.PER, ", ") .. "; may be repeated.",
  },
  load = {
    list = true,
    metavar = "FILE",
    help = "A script that returns more sources by name; may be repeated.",
  },
  host = { default = "127.0.0.1", metavar = "IP", help = "Whoever can reach it can see the target's stacks." },
  port = { type = "integer", default = 9477, help = "0 picks a free one." },
  hz = { short = "F", type = "integer", default = 99, help = "Samples a second in profiles; 0 serves none." },
  window = { type = "duration", default = "15s", help = "What metrics are worked out over." },
  max_duration = { type = "duration", default = "60s", help = "Of a profile." },
  max_profiles = { type = "integer", default = 2, metavar = "N", help = "At one time." },
  max_series = { type = "integer", default = 1000, metavar = "N", help = "Sets of labels for each source." },
})

local uses_defaults = #options.event + #options.metrics == 0
local sources = {
  count = count.open_with_plan({
    events = uses_defaults and "task-clock,context-switches,page-faults,cycles,instructions" or options.event,
    metrics = options.metrics,
    per = options.per,
  }, uses_defaults),
}
for _, path in ipairs(options.load) do
  local chunks = require("kperf.internal.run.chunks")
  local script, problem = chunks.read(path)
  local more = script and chunks.compile(script, "@" .. path)()
  if type(more) ~= "table" then
    local cause = ("cannot load sources from %s: %s"):format(path, problem or "it returns no table")
    require("kperf.errors").raise("usage", cause, "give a script that ends in `return { name = source }`")
  end
  for name, source in
    pairs(more --[[@as table]])
  do
    sources[sources[name] and #sources + 1 or name] = source
  end
end

local server = kperf.serve({
  sources = sources,
  host = options.host,
  port = options.port,
  profile = options.hz ~= 0 and { hz = options.hz },
  window = options.window,
  max_duration = options.max_duration,
  max_profiles = options.max_profiles,
  max_series = options.max_series,
})
print("serving " .. server.url)
