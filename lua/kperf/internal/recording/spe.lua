--- Reads SPE records: a raw buffer, or those of a perf.data.
local Cursor = require("kperf.internal.recording.cursor")
local check = require("kperf.check")
local errors = require("kperf.errors")
local native = require("kperf.native.spe")
local spe_warnings = require("kperf.internal.spe.warnings")
local uv = require("luv")

---@class kperf.RawSpeReader: kperf.Reader
---@field package path string
---@field package options kperf.OpenOptions
local Reader = {}
Reader.__index = Reader

local M = {}

-- A batch codes and names its instructions anew, which costs as much as many thousand of its small rows.
local BATCH_ROWS = 65536

---@param value integer|string|nil a number, or hexadecimal as in sysfs
---@return integer?
local function midr_of(value)
  local digits = type(value) == "string" and value:match("^%s*0?[xX]?0*(%x+)%s*$")
  local midr = digits and #digits <= 8 and tonumber(digits, 16) or value
  if midr and (type(midr) ~= "number" or midr >= 2 ^ 32) then
    check.refuse('option "midr"', 'a 32-bit number such as "0x410fd0c0"', value)
  end
  return midr --[[@as integer?]]
end

---@param options table the source's
---@param file_options kperf.OpenOptions
---@return kperf.native.SpeReading
local function reading(options, file_options)
  local midr = midr_of(options.midr or file_options.midr)
  return { midr = midr, symbols = options.symbols, columns = options.columns }
end

---@param records kperf.native.SpeReader
---@param facts kperf.native.SpeFacts
---@return kperf.Cursor
local function new_cursor(records, facts)
  local cursor = Cursor.new(records, { noun = "SPE records", facts = facts, warnings = spe_warnings })
  cursor.batch_rows = BATCH_ROWS
  return cursor
end

--- The cursor of a perf.data's SPE records.
---@param file kperf.native.Perfdata
---@param options table the source's
---@param file_options kperf.OpenOptions
---@return kperf.Cursor
function M.perfdata_cursor(file, options, file_options)
  return new_cursor(native.read_perfdata(file, reading(options, file_options)))
end

---@return table<string, any>
function Reader:info()
  return { format = "spe", arch = "aarch64", bytes = (uv.fs_stat(self.path) or {}).size }
end

---@return string[]
function Reader.names()
  return { "spe" }
end

---@param _ string
---@param options table
---@return kperf.Cursor
function Reader:cursor(_, options)
  if options.symbols or self.options.symbols then
    local cause = ('option "symbols" has no effect on %s, which does not say what was mapped where'):format(
      self.path
    )
    errors.raise("usage", cause, "leave it out; a perf.data has names")
  end
  return new_cursor(native.read_raw(self.path, reading(options, self.options)))
end

function Reader.close() end

--- Opens a file that holds the bytes of one SPE buffer, and nothing else.
---@param path string
---@param options? kperf.OpenOptions
---@return kperf.Reader
function M.open(path, options)
  local reader = setmetatable({ path = path, options = options or {} }, Reader)
  if (uv.fs_stat(path) or {}).type ~= "fifo" then
    reader:cursor("spe", {}):close()
  end
  return reader
end

return M
