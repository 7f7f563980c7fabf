-- What the walk has been given so far, by kind, and the wrong values that it mixes in.
local ffi = require("ffi")

local M = {}

local MOST_OF_A_KIND = 8

local kept, kinds = {}, {}

function M.chance(probability)
  return math.random() < probability
end

function M.pick(list)
  return list[math.random(math.max(#list, 1))]
end

function M.one_of(...)
  return (select(math.random(select("#", ...)), ...))
end

-- `value`, or now and then nil.
function M.maybe(value, probability)
  if M.chance(probability or 0.3) then
    return value
  end
end

-- Keeps `value`, and gives the one that has to make way for it.
function M.put(kind, value)
  if not kept[kind] then
    kept[kind] = {}
    table.insert(kinds, kind)
  end
  table.insert(kept[kind], value)
  if #kept[kind] > MOST_OF_A_KIND then
    return table.remove(kept[kind], math.random(MOST_OF_A_KIND))
  end
end

-- One of that kind, more often a late one, which is more likely to be open.
function M.get(kind)
  local list = kept[kind] or {}
  return list[M.chance(0.5) and #list or math.random(math.max(#list, 1))]
end

function M.forget(kind)
  kept[kind] = kept[kind] and {}
end

function M.any_kind()
  return M.pick(kinds)
end

-- None of these can name a process, a port or a host, or is a size that the kernel would grant.
-- stylua: ignore
local TAME = {
  0 / 0, math.huge, -math.huge, -1, -2 ^ 31, -2 ^ 63, 0.5, 2 ^ 53, 2 ^ 63, 2 ^ 64, 1e300, false,
  print, coroutine.create(print), newproxy(), io.stdin, ffi.new("char[4]"), ffi.cast("void *", 0),
  ffi.new("int64_t", -1),
}

-- As paths, these stay in the working directory.
-- stylua: ignore
local OTHERS = {
  0, 1, 2, 255, 65536, 2 ^ 31 - 1, 2 ^ 31, 2 ^ 32, 2 ^ 32 + 1, 1e-300, true, ffi.new("uint64_t", -1),
  "", " ", "\0", "a\0b", "\255\254", "%", "%s%n", "[", "-", "*", ("long"):rep(3000), "1", "-1ms", "0s",
  "1e999s", "9999999d", "99999GiB", "time", "stack", "ip", "func", "count", "p0(dur)", "sum(stack)", "a.db",
}

local function odd_table()
  local looped = {}
  looped[1], looped.min = looped, looped
  local raising = setmetatable({}, {
    __index = function()
      error("planted")
    end,
  })
  return M.one_of({}, { {} }, { [0] = 1, [2 ^ 31] = 1 }, { [print] = true }, { false }, looped, raising)
end

-- A value that is probably wrong wherever it goes.
function M.junk(tame)
  if tame or M.chance(0.3) then
    local handle = M.get(M.any_kind())
    return type(handle) == "userdata" and M.maybe(handle) or M.pick(TAME)
  end
  return M.one_of(M.pick(OTHERS), M.pick(OTHERS), M.get(M.any_kind()), M.get(M.any_kind()), odd_table())
end

-- `value` with junk in its place, or in that of one of its parts.
function M.spoil(value, tame)
  if type(value) ~= "table" or getmetatable(value) or M.chance(0.2) then
    return M.junk(tame)
  end
  local copy, keys = {}, {}
  for key, part in pairs(value) do
    copy[key] = part
    table.insert(keys, key)
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  local key = M.pick(keys) or 1
  copy[key] = M.spoil(copy[key], tame)
  return copy
end

return M
