-- What sampling LuaJIT's stacks at 999 Hz costs the program.
local bench = require("bench")
local support = require("support")

-- A fixed amount of work, some twenty calls deep, half of them recursive. It prints how long that took.
local PROGRAM = [[
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local function now()
  local time = ffi.new("long[2]")
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end
local function tree(depth)
  return depth == 0 and { tostring(depth):rep(3) } or { tree(depth - 1), tree(depth - 1) }
end
local work = tree
for _ = 1, 10 do
  work = load("local inner = ... return function(depth) return { inner(depth) } end")(work)
end
local began = now()
for _ = 1, 20000 do
  work(10)
end
print(("took %d"):format(now() - began))
]]

bench.case("LuaJIT's stacks at 999 Hz", function()
  support.need("luajit")
  local function contender(name, profiler)
    return {
      name = name,
      command = support.prefixed(profiler, { "luajit", "-e", PROGRAM }),
      figures = function(result)
        return { wall = tonumber(result.stdout:match("took (%d+)")) }
      end,
    }
  end
  local script = ("kperf.sample({ hz = 999, stack = true }):collect():save(%q)"):format(
    support.scratch() .. "/a.folded"
  )
  local alone, ours =
    bench.race({ contender("alone", {}), contender("kperf-lua", { support.binary, "-e", script, "--" }) })
  bench.ratio("wall", ours, alone, { at_most = 1.015 })
end)
