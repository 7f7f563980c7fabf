--- A cursor over a reader in C, which decodes a perf.data's samples or SPE's records.

---@class kperf.NativeCursor: kperf.Cursor
---@field package reader kperf.native.Samples|kperf.native.SpeReader
---@field package ended? boolean
local Cursor = {}
Cursor.__index = Cursor

---@param reader kperf.native.Samples|kperf.native.SpeReader
---@param traits kperf.SourceTraits
---@return kperf.NativeCursor
function Cursor.new(reader, traits)
  return setmetatable({ reader = reader, traits = traits }, Cursor)
end

---@param count integer
---@return boolean
function Cursor:load(count)
  return self.reader:load(count)
end

---@param count number
---@return kperf.Table?
function Cursor:next(count)
  if self.ended then
    return nil
  end
  self.ended = not self.reader:load(math.min(math.max(math.floor(count), 1), 2 ^ 31))
  return self.reader:read(true)
end

---@param count integer
---@return kperf.Table
function Cursor:peek(count)
  self.reader:load(count)
  return self.reader:read(false)
end

---@return table<string, number>
function Cursor:stats()
  return self.reader:stats()
end

---@return number?
function Cursor:progress()
  return self.reader:progress()
end

function Cursor:close()
  self.reader:close()
end

return Cursor
