-- Runs generated functions in LuaJIT and in the kernel, and compares what they leave behind.
local bpf = require("kperf.bpf")
local compiling = require("support.compiling")
local ffi = require("ffi")
local generated = require("support.generated")
local kperf = require("kperf")

local M = {}

local IN_LUA = {
  cast = function(ctype, value)
    return tonumber(ffi.cast(ctype, value))
  end,
  ntohs = function(value)
    return value % 256 * 256 + math.floor(value / 256) % 256
  end,
  ip = function(value)
    return ("%d.0.0.%d"):format(value % 256, value / 2 ^ 24)
  end,
}

-- Lua goes on after a division by zero, and a probe does not: this makes it an error in Lua too.
local function with_checked_divisors(source)
  local check = "local function divisor(d) if d == 0 then error(0, 0) end return d end\n"
  return check .. source:gsub("%-%-%[%[divisor%]%]", "divisor")
end

local function key_of(text, flag)
  return ("%s %s"):format(text, flag)
end

-- A histogram's count, sum, min and max, by key.
local Tally = {}
Tally.__index = Tally

function Tally:add(text, flag, value)
  local key = key_of(text, flag)
  local count, sum, min, max = unpack(rawget(self, key) or { 0, 0, value, value })
  self[key] = { count + 1, sum + value, math.min(min, value), math.max(max, value) }
end

local function map_over(results)
  return {
    set = function(_, key, value)
      results[key] = value
    end,
    get = function(_, key)
      return results[key]
    end,
    take = function(_, key)
      local value = results[key]
      results[key] = nil
      return value
    end,
  }
end

local function run_in_lua(chunk, arguments, tally)
  local results, e = {}, {}
  for i, argument in ipairs(arguments) do
    e["arg" .. i] = ffi.cast("uint64_t", argument)
  end
  local ok, err = pcall(chunk(map_over(results), IN_LUA, tally, map_over({})), e)
  assert(ok or tostring(err) == "0", err)
  return results, not ok
end

local function compare(program, out, chunk, arguments, tally)
  local before = program:faults().zero_divisions
  compiling.run(program, unpack(arguments))
  local expected, abandoned = run_in_lua(chunk, arguments, tally)
  assert(
    program:faults().zero_divisions - before == (abandoned and 1 or 0),
    "they disagree on a division by 0"
  )
  for key = 1, generated.KEYS do
    local result = out:take(key)
    assert(
      result == expected[key],
      ("key %d is %s in the kernel, %s in Lua"):format(key, result, expected[key])
    )
  end
  return abandoned
end

-- Tries the functions with the seeds from `first` to `last`, and raises at the first that differs or that
-- the verifier rejects. Counts those that were compiled and refused, and the runs that came to their end;
-- `in_lua` and `in_kernel` are what all of them added to one histogram.
function M.run(first, last)
  local out, totals = bpf.map({ "key" }), { compiled = 0, refused = 0, finished = 0 }
  local options = { target = kperf.target({ self = true }), types = { text = "text(64)" } }
  local hist, tally = bpf.hist({ "text", "flag" }, options), setmetatable({}, Tally)
  local kept = bpf.map(
    { "key" },
    { types = { value = { count = "int", name = "text(64)", flag = "boolean" } } }
  )
  for seed = first, last do
    local source, inputs, strays = generated.case(seed)
    local ok, err = pcall(function()
      local program = compiling.compile(assert(loadstring(source))(out, bpf, hist, kept))
      local chunk = assert(loadstring(with_checked_divisors(source)))
      for _, arguments in ipairs(inputs) do
        totals.finished = totals.finished + (compare(program, out, chunk, arguments, tally) and 0 or 1)
      end
      program:close()
    end)
    -- An older verifier gives up on some nests of loops, which is a stated limit.
    local may_be_refused = strays
      or source:find("while") and tostring(err):find("too many paths for the kernel")
    if not ok and not (may_be_refused and type(err) == "table" and err.code == "usage") then
      error(("seed %d: %s\n%s"):format(seed, tostring(err), source), 0)
    end
    totals[ok and "compiled" or "refused"] = totals[ok and "compiled" or "refused"] + 1
  end
  totals.in_lua, totals.in_kernel = setmetatable(tally, nil), {}
  for row in hist:read():rows() do
    totals.in_kernel[key_of(row.text, row.flag)] = { row.count, row.sum, row.min, row.max }
  end
  hist:close()
  out:close()
  kept:close()
  return totals
end

return M
