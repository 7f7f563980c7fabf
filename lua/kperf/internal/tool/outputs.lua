--- A tool's `-o`: the files that its rows go to.
local check = require("kperf.check")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local formats = require("kperf.internal.formats")
local merged = require("kperf.internal.merged")
local run = require("kperf.internal.run")
local tables = require("kperf.internal.table")
local uv = require("luv")

--- Writes one file of `-o`. `kept` has the batches that were given to `keep`.
---@alias kperf.ToolWriter fun(path: string, options: kperf.SaveOptions, kept: kperf.Table)

---@class kperf.Outputs
---@field package unwritten string[] those that are neither saved nor being streamed to
---@field package with_source? boolean
---@field package with_derived? boolean
---@field package kept kperf.Table[]
local Outputs = {}
Outputs.__index = Outputs

local M = {}

---@param path string
---@return boolean
local function is_report(path)
  return formats.extension(path) == ".html"
end

---@param path string
---@return boolean
local function is_rows_as_text(path)
  local extension = formats.extension(path)
  return extension == ".csv" or extension == ".json"
end

--- Checks the paths, so that a wrong one does not cost the run.
---@param paths string|string[]
---@param with_source? boolean whether reports are to hold source text
---@param with_derived? boolean whether CSV and JSON are to have all derived columns
---@return kperf.Outputs
function M.open(paths, with_source, with_derived)
  local outputs = setmetatable({ unwritten = {}, with_source = with_source, kept = {} }, Outputs)
  local has_report, has_text, seen = false, false, {}
  for _, path in ipairs(check.list_of(check.string)(paths, "--output")) do
    export.check(path)
    outputs.unwritten[#outputs.unwritten + 1] = not seen[path] and path or nil
    has_report, seen[path] = has_report or is_report(path), true
    has_text = has_text or is_rows_as_text(path)
  end
  outputs.with_derived = with_derived
  if with_derived and not has_text then
    errors.raise("usage", "--derived has no effect without CSV or JSON", "add -o FILE.csv or -o FILE.json")
  end
  if with_source and not has_report then
    errors.raise("usage", "--source has no effect without a report", "add -o FILE.html")
  end
  return outputs
end

--- Raises if one of the files is the recording at `input`, by whatever name.
---@param input string
function Outputs:protect(input)
  local read = uv.fs_stat(input)
  for _, path in ipairs(read and read.type == "file" and self.unwritten or {}) do
    local written = uv.fs_stat(path)
    if read and written and written.dev == read.dev and written.ino == read.ino then
      local cause = ('cannot save "%s": it is the recording that is being read'):format(path)
      errors.raise("usage", cause, "give -o another name")
    end
  end
end

--- Rows that come at once are saved to a .db or .data, and not streamed: a failure then leaves an
--- older file whole, and a .db's log does not write them a second time.
---@param source kperf.Source
---@param is_whole boolean whether they do
function Outputs:stream(source, is_whole)
  local rest = {}
  for _, path in ipairs(self.unwritten) do
    local extension = formats.extension(path)
    if export.streams(path) and not (is_whole and (extension == ".db" or extension == ".data")) then
      source:record(path)
    else
      table.insert(rest, path)
    end
  end
  self.unwritten = rest
  -- Even a run without rows has columns to save.
  self.kept = { rest[1] and source:peek():head(0) or nil }
end

---@param rows kperf.Table
function Outputs:keep(rows)
  if self.unwritten[1] then
    table.insert(self.kept, rows)
    run.own(self)
  end
end

--- Has the host report `err` as it leaves, after the results.
---@param err any
local function fail_later(err)
  run.status = errors.is(err) and err.code == "usage" and run.usage_status or 1
  run.own({
    close = function()
      error(err, 0)
    end,
  })
end

---@param rows? kperf.Table|kperf.ToolWriter
---@param options? kperf.SaveOptions
function Outputs:save(rows, options)
  local paths, kept = self.unwritten, self.kept
  self.unwritten, self.kept = {}, {}
  local write = type(rows) == "function" and rows or nil
  if paths[1] and (write or not rows) then
    rows = tables.concat(kept)
    rows = rows:has("time") and rows:sort("time") or rows
  end
  ---@cast rows kperf.Table
  for _, path in ipairs(paths) do
    local own = merged({
      source = self.with_source and is_report(path) or nil,
      derived = self.with_derived and is_rows_as_text(path) or nil,
    }, export.applicable(path, options))
    local ok, err = pcall(function()
      if write then
        write(path, own, rows)
      else
        own.weight = own.weight or export.tool_weight(path, rows)
        rows:save(path, own)
      end
    end)
    if not ok then
      fail_later(err)
    end
  end
end

--- The host is leaving, perhaps for an error while printing.
function Outputs:close()
  self:save()
end

return M
