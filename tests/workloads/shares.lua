-- Usage: luajit shares.lua SECONDS plain|inlined|neighbours|coroutine|callback|ffi|waits|freed [on|off]
-- Spends 60, 30 and 10% of its CPU time in `heavy`, `medium` and `light`, unless it waits.
-- It first prints the stacks that it works in, as debug.getinfo has them, and then "ready".
local ffi = require("ffi")

ffi.cdef([[
  size_t strlen(const char *text);
  int usleep(unsigned microseconds);
]])

if arg[3] == "off" then
  jit.off()
  jit.flush()
end

local seconds, shape = os.clock() + tonumber(arg[1]), arg[2]
local text = ("x"):rep(20000)

local is_telling = true

-- Prints the Lua functions from the outermost to the caller, which alone has no line.
local function tell()
  local names = {}
  for level = 2, math.huge do
    local info = debug.getinfo(level, "nSl")
    if not info then
      break
    elseif info.what ~= "C" then
      local name = info.name or info.short_src:match("[^/]*$") .. ":" .. info.linedefined
      table.insert(names, 1, level > 2 and name .. "@" .. info.currentline or name)
    end
  end
  print(table.concat(names, ";"))
end

---@param rounds integer
---@return number
local function spin(rounds)
  if is_telling then
    tell()
  end
  local sum = 0
  if shape == "ffi" then
    for _ = 1, rounds / 100 do
      sum = sum + tonumber(ffi.C.strlen(text))
    end
  else
    for _ = 1, rounds do
      sum = (3 * sum + 1) % 1000003
    end
  end
  return sum
end

local work, unit = {}, 0

function work.heavy()
  return spin(6 * unit) + 1
end

function work.medium(_)
  return spin(3 * unit) + 1
end

local function light()
  return spin(unit) + 1
end

local function round()
  -- Rounds of one length could keep step with the samples.
  unit = 100 * math.random(50, 150)
  work.heavy()
  work:medium()
  light()
end

local function doze()
  ffi.C.usleep(20000) -- waits here
end

local function length_of(pointer)
  if is_telling then
    tell()
  end
  local length = tonumber(ffi.C.strlen(pointer))
  return length > 0 and length or 1
end

-- A trace inlines these three, and `length_of`, whose comparison gives each call a snapshot.
local inlined = {}

function inlined.heavy(sum)
  return sum
    + length_of(text)
    + length_of(text)
    + length_of(text)
    + length_of(text)
    + length_of(text)
    + length_of(text)
end

function inlined.medium(sum)
  return sum + length_of(text) + length_of(text) + length_of(text)
end

function inlined.light(sum)
  return sum + length_of(text)
end

local shapes = { plain = round, ffi = round }

function shapes.inlined()
  local sum = 0
  for _ = 1, is_telling and 1 or 200 do
    sum = inlined.light(inlined.medium(inlined.heavy(sum)))
  end
end

-- The trace has a snapshot in `checked`, which does next to nothing, and none in `divided`.
local function checked(sum)
  return sum < 0 and 0 or sum
end

local function divided(sum)
  return 7 / (7 / (7 / (7 / (7 / (7 / (7 / (7 / (sum + 1) + 1) + 1) + 1) + 1) + 1) + 1) + 1)
end

function shapes.neighbours()
  local sum = 0
  for _ = 1, 1e5 do
    sum = divided(checked(sum))
  end
  return sum
end

shapes.coroutine = coroutine.wrap(function()
  while true do
    round()
    coroutine.yield()
  end
end)

function shapes.callback()
  string.gsub("x", "x", function()
    pcall(round)
  end)
end

function shapes.waits()
  doze()
  seconds = seconds - 0.02
end

-- Each of these makes a function with its own initial, in the place of the other's.
local function compile(name)
  collectgarbage()
  return load(("local spin = ... local function %s() spin(1e6) end %s()"):format(name, name), "=made")
end

local function apple()
  compile("almond")(spin)
end

local function berry()
  compile("banana")(spin)
end

function shapes.freed()
  apple()
  berry()
  jit.flush()
end

local run = shapes[shape]
repeat
  run()
  if is_telling then
    is_telling = print("ready")
    io.flush()
  end
until os.clock() >= seconds
