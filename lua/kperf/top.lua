--- The hot functions of a source as they change: a moving window, and a screen that shows it.
local cell = require("kperf.internal.table.cell")
local check = require("kperf.check")
local host = require("kperf.native.host")
local kperf = require("kperf")
local merged = require("kperf.internal.merged")
local native_stack = require("kperf.native.stack")
local screens = require("kperf.internal.screen")
local sources = require("kperf.internal.source")
local tables = require("kperf.internal.table")
local units = require("kperf.internal.units")
local uv = require("luv")

---@class kperf.WindowOptions
---@field every? string how often to move it: "1s" by default
---@field window? string how far it reaches back, rounded up to whole moves: "5s" by default

---@class kperf.WatchOptions: kperf.WindowOptions
---@field by? string|string[] what to rank: by default "func" and "module", and script functions too
---@field inclusive? boolean as for `t:top`
---@field rows? integer by default what fits the terminal, or else 20
---@field where? table shows only such rows, as for `t:where`
---@field each? fun(batch: kperf.Table) is given every row once

local M = {}

local PLAIN_ROWS = 20
local SCRIPT_MODULES = { "[python]", "[lua]", "[java]" }
local WINDOW_OPTIONS = { every = units.duration_text, window = units.duration_text }
local WATCH_OPTIONS = {
  every = units.duration_text,
  window = units.duration_text,
  by = check.list_of(check.string),
  inclusive = check.boolean,
  rows = check.integer(1),
  where = check.table,
  each = check.func,
}

---@param source kperf.Source
---@param options kperf.WindowOptions
---@param prepare? fun(batch: kperf.Table): kperf.Table gives what the windows hold of a batch
---@return fun(): kperf.Table?, kperf.Table?
local function windows_of(source, options, prepare)
  local every = options.every or "1s"
  local step = math.max(units.duration(every, "the interval"), 1)
  local length = math.max(math.ceil(units.duration(options.window or "5s", "the window") / step), 1)
  local next_batch, batches = source:batches(every), {}
  return function()
    local batch = next_batch()
    if batch then
      table.insert(batches, prepare and prepare(batch) or batch)
      if #batches > length then
        table.remove(batches, 1)
      end
      return tables.concat(batches), batch
    end
  end
end

--- Iterates until the source ends. Each turn gives the rows of the latest window, and then those
--- of them that are new. Only the window is held.
---@param source kperf.Source
---@param options? kperf.WindowOptions
---@return fun(): kperf.Table?, kperf.Table?
function M.windows(source, options)
  return windows_of(source, check.options(options, WINDOW_OPTIONS, "top.windows"))
end

--- `batch` with the columns of the usual rankings, so that each window need not derive them anew.
---@param batch kperf.Table
---@return kperf.Table
local function with_names(batch)
  local names, is_there = batch:names(), {}
  for _, name in ipairs(names) do
    is_there[name] = true
  end
  local has_scripts = batch:has("script_func") and native_stack.has_scripts(batch)
  for _, name in ipairs({
    "func",
    "module",
    has_scripts and "script_func" or nil,
    has_scripts and "script_file" or nil,
  }) do
    names[#names + 1] = not is_there[name] and name or nil
  end
  return batch:select(names)
end

---@param window kperf.Table
---@param span string
---@return string
local function heading(window, span)
  local stats = tables.source_stats(window)
  local event = stats.event and " of " .. host.printable(tostring(stats.event)) or ""
  local form = "%s samples%s in the last %s, %s lost"
  return form:format(cell.integer(#window), event, span, cell.integer(stats.lost or 0))
end

--- Opens samples, with stacks where the kernel walks them: those cost little, and show the functions
--- of Python, Lua and Java.
---@param options kperf.SampleOptions
---@return kperf.Source
function M.sample(options)
  if options.stack ~= nil or uv.getuid() ~= 0 then
    return kperf.sample(options)
  end
  local source = kperf.sample(merged(options, { stack = true }))
  if source:stats().unwinder == "kernel" then
    return source
  end
  source:close()
  return kperf.sample(options)
end

--- Ranks rows by their innermost Python, Lua or Java function, which so takes in the native code
--- that it calls. With `inclusive`, each such function on a stack counts.
---@param rows kperf.Table
---@param count? integer how many to list; all by default
---@param options? { inclusive?: boolean }
---@return kperf.Table? ranking nil if no stack has such a function
function M.scripts(rows, count, options)
  options = check.options(options, { inclusive = check.boolean }, "top.scripts")
  local has_frames = (rows:has("script_func") or tables.source_stats(rows).stack)
    and native_stack.has_scripts(rows)
  local ranking = has_frames and rows:has("script_func") and rows:top({ "script_func", "script_file" })
  if not ranking or #ranking == 0 or #ranking == 1 and not ranking[1].script_func then
    return nil
  end
  if options.inclusive then
    ranking = rows:top({ "func", "module" }, nil, { inclusive = true }):where({ module = SCRIPT_MODULES })
  end
  return count and ranking:head(count) or ranking
end

--- Shows the heaviest keys of each window until the source ends. A terminal is redrawn in place,
--- and `q` there ends the run; a pipe gets one ranking after another.
---@param source kperf.Source
---@param options? kperf.WatchOptions
function M.watch(source, options)
  options = check.options(options, WATCH_OPTIONS, "top.watch")
  local function rank(rows, count)
    return rows:top(options.by or { "func", "module" }, count, { inclusive = options.inclusive })
  end
  local function rank_scripts(rows, count)
    return not options.by and M.scripts(rows, count, { inclusive = options.inclusive }) or nil
  end
  -- A mistake in these should show at once.
  rank(source:peek(), 0)
  -- A live JIT may yet announce the names of earlier rows.
  local inner = sources.unwrap(source)
  local has_fixed_names = inner and inner.stored and not (options.by or options.inclusive)
  local windows = windows_of(source, options, has_fixed_names and with_names or nil)

  local screen = screens.open()
  for window, batch in windows do
    if options.each then
      options.each(batch)
    end
    window = options.where and window:where(options.where) or window
    local title = heading(window, options.window or "5s")
    if screen then
      local width, height = screen:size()
      local style, most = { width = width, color = screen.has_color }, options.rows or height
      local scripts = rank_scripts(window, math.min(most, math.max(math.floor(height / 2) - 4, 1)))
      local ranking = rank(window, math.min(most, math.max(height - 5 - (scripts and #scripts + 3 or 0), 1)))
      screen:draw(
        title .. "\n\n" .. ranking:format(style) .. (scripts and "\n" .. scripts:format(style) or "")
      )
    else
      local scripts = rank_scripts(window, options.rows or PLAIN_ROWS)
      io.write(title, "\n", rank(window, options.rows or PLAIN_ROWS):format(), "\n")
      io.write(scripts and scripts:format() .. "\n" or "")
      host.flush_output()
    end
  end
  if screen then
    screen:close()
  end
end

return M
