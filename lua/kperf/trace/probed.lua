--- Makes a source of probes that fill a stream. It adds what a bare `bpf.stream` lacks: rows that are timed
--- by their start, probes that end with the source, and rows for what is unfinished then.
local cleanup = require("kperf.internal.cleanup")
local kperf = require("kperf")

local M = {}

--- Attaches a probe to the source's target, for as long as the source lasts.
---@alias kperf.trace.On fun(point: string|string[], fn: fun(e: any), options?: kperf.bpf.ProbeOptions)

--- What `attach` gives.
---@class kperf.trace.Probed
---@field stream kperf.bpf.Stream it has the source's columns, and `began` for `time`
---@field maps? (kperf.bpf.Map|kperf.bpf.PerThread)[] to close with the source
---@field unfinished? fun(): kperf.Table rows for what goes on at the end, with `began` and without `dur`
---@field refine? fun(rows: kperf.Table): kperf.Table is applied to each batch

---@class kperf.trace.ProbedSpec
---@field columns string[] after `time`
---@field units? table<string, string>
---@field options? table<string, kperf.Check>
---@field attach fun(on: kperf.trace.On, options: table, target: kperf.Target): kperf.trace.Probed

---@param spec kperf.trace.ProbedSpec
---@param options table
---@param feed kperf.Feed
---@return kperf.Producer
local function produce(spec, options, feed)
  local probes, held, lost, selection = {}, {}, 0, { time = "began", unpack(spec.columns) }
  local function close()
    -- The kernel lets the latest probe of a tracepoint go soonest.
    for i = #probes, 1, -1 do
      probes[i]:close()
    end
    for _, each in ipairs(held) do
      each:close()
    end
  end
  ---@type kperf.trace.On
  local function on(point, fn, given)
    table.insert(
      probes,
      kperf.bpf.on(point, fn, { target = feed.target, any_task = given and given.any_task })
    )
  end
  local probed = cleanup.on_error(function()
    return spec.attach(on, options, feed.target)
  end, close)
  held = { probed.stream, unpack(probed.maps or {}) }
  local producer, has_columns = { close = close }, false
  function producer.poll()
    local rows, all_lost = probed.stream:read(), probed.stream:stats().lost
    if #rows > 0 or not has_columns then
      feed:emit((probed.refine and probed.refine(rows) or rows):select(selection))
      has_columns = true
    end
    feed:lose(all_lost - lost)
    lost = all_lost
  end
  function producer.switch(is_on)
    probed.stream[is_on and "start" or "pause"](probed.stream)
  end
  function producer.flush()
    if not probed.unfinished then
      return
    end
    local now, rows = kperf.now(), probed.unfinished()
    for nth = 1, #rows do
      local row = { time = rows[nth].began, dur = now - rows[nth].began, unfinished = true }
      for _, name in ipairs(spec.columns) do
        if rows:has(name) then
          row[name] = rows[nth][name]
        end
      end
      feed:emit(row)
    end
  end
  producer.poll()
  return producer
end

--- Registers a source, and gives its opener.
---@param name string
---@param spec kperf.trace.ProbedSpec
---@return fun(options?: table): kperf.Source
function M.register(name, spec)
  return kperf.register_source(name, {
    columns = spec.columns,
    units = spec.units,
    options = spec.options,
    interval = "20ms",
    open = function(options, feed)
      return produce(spec, options, feed)
    end,
  })
end

return M
