-- What sampling LuaJIT's stacks at 999 Hz costs the program.
local bench = require("bench")
local support = require("support")
local twins = require("bench.twins")

-- As twin.c: a trace, below 20 different functions.
local PROGRAM = [[
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local time = ffi.new("long[2]")
local function now()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end
local function work()
  local ran, lost, last = 0, 0, now()
  while ran < 32e6 do
    local step = now() - last
    last = last + step
    if step < 300 then
      ran = ran + step
    elseif step < 150e3 then
      lost = lost + step
    end
  end
  return ("%d %d"):format(ran, lost)
end
for _ = 1, 20 do
  work = load("local inner = ... return function() return (tostring(inner())) end")(work)
end
local from, to = assert(io.open(arg[2], "r+")), assert(io.open(arg[3], "r+"))
from:setvbuf("no")
to:setvbuf("no")
for _ = 1, tonumber(arg[4]) do
  from:read(1)
  print(work())
  to:write("t")
end
]]

bench.case("Slowdown of LuaJIT with 20 functions on the stack, sampled at 999 Hz", function()
  support.need("luajit")
  twins.show_runtime("LuaJIT", { "luajit", support.write(support.scratch() .. "/twin.lua", PROGRAM) })
end)
