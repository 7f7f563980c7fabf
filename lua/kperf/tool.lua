--- What tools are made of, the bundled ones and those of [packages](packages.md): shared options,
--- outputs and summaries. It is also `kperf.tool`.
local check = require("kperf.check")
local errors = require("kperf.errors")
local formats = require("kperf.internal.formats")
local host = require("kperf.native.host")
local packages = require("kperf.internal.packages")

---@class kperf.tool
local M = errors.namespace({}, "kperf.tool")

--- Reads the command line of a tool, and checks the paths of `-o`. The shared options are `only`, `by`,
--- `top` (-n), `inclusive`, `interval` (-I), `output` (-o), `source`, `derived`, `symbols`, `event` (-e), `hz` (-F),
--- `period` (-c), `stack`, `runtimes`, `goroutines`, `go_program`, `metrics` (-M), `per`, `min_dur` (-m),
--- `min_latency`, `physical`, `heap`, `heap_period`, `load`, `ring` and `midr`.
---@param spec kperf.ToolSpec
---@return kperf.Tool
function M.new(spec)
  return require("kperf.internal.tool").new(spec)
end

--- Runs a whole tool like `syscalls` on a source of rows with `dur`: summed up, by interval, or listed.
---@param spec kperf.TraceTool
function M.trace(spec)
  require("kperf.internal.tool.trace").run(spec)
end

--- Opens `kperf.count`, with a printer that lays its rows out as `stat` does.
---@param options kperf.CountOptions
---@param style? kperf.CountStyle
---@return kperf.Source source
---@return kperf.CountPrinter printer
function M.count(options, style)
  return require("kperf.internal.tool.counts").open(check.table(options, "the options of tool.count"), style)
end

--- Whether the command line names a target, or has a command that the script has not taken over.
---@return boolean
function M.has_target()
  return require("kperf.internal.target.default").exists()
end

--- The names of the events that samples are of. The weights of different events do not add up.
---@param rows kperf.Table
---@return string[]
function M.events(rows)
  local events = {}
  if not rows:has("event") or #rows == 0 then
    return { require("kperf.internal.table").source_stats(rows).event }
  end
  for row in rows:group("event"):rows() do
    events[#events + 1] = row.event
  end
  return events
end

--- Raises if samples are of several events.
---@param rows kperf.Table
---@return kperf.Table rows
function M.of_one_event(rows)
  local events = M.events(rows)
  if events[2] then
    errors.raise(
      "usage",
      "these samples are of several events: " .. table.concat(events, ", "),
      "choose one with -e"
    )
  end
  return rows
end

--- The format that a path's name stands for, as its extension in lower case: ".db", ".pb.gz" or a package's.
---@param path string
---@return string? extension nil for any other name, and for a directory's
function M.format(path)
  return formats.extension(check.string(path, "the argument of tool.format"))
end

--- Prints a Table under a heading, unless it is empty.
---@param heading string
---@param rows kperf.Table
function M.show(heading, rows)
  if #rows > 0 then
    print("\n" .. host.printable(heading))
    rows:print()
  end
end

--- A number as a printed Table has it: "1,234", or with a unit "1.23 ms".
---@param value number
---@param unit? string as `t:unit` gives it
---@return string
function M.amount(value, unit)
  local cell = require("kperf.internal.table.cell")
  return (cell.with_unit[unit] or cell.integer)(check.number(value, "the argument of tool.amount"))
end

--- Such as "1 sample" or "20 samples".
---@param count integer
---@param noun string
---@return string
function M.counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

--- Prints a remark on standard error, where it stays out of the results.
---@param text string
function M.note(text)
  host.say(check.string(text, "the argument of tool.note"))
end

--- Whether a pattern with `*` and `?` matches all of a name, in any letter case.
---@param pattern string
---@param name string
---@return boolean
function M.matches(pattern, name)
  return require("kperf.internal.directory.event_spec").matches(pattern, name)
end

--- The probe points that words such as "uprobe:libc:*alloc" match: `name`, and `fields` if they are few.
---@param words string[]
---@param in_full? boolean give `fields` however many they are
---@return kperf.Table? points nil unless the first word starts with a kind of probe point
function M.probe_points(words, in_full)
  local listing = (words[1] or ""):find(":") and require("kperf.internal.bpf.points.listing")
  return listing and listing.is_point(words[1]) and listing.table(words, in_full or false) or nil
end

--- Runs a user's Lua file, and gives its result. Unlike under `dofile`, the file may wait.
---@param path string
---@return any
function M.run_file(path)
  return packages.run_file(check.c_string(path, "the argument of tool.run_file"), "script")
end

--- The names of the bundled and packaged tools.
---@return string[]
function M.names()
  return packages.list("tools")
end

--- The source text of a tool.
---@param name string
---@return string
function M.text(name)
  return (packages.tool_source(check.c_string(name, "the argument of tool.text")))
end

return M
