-- Seeded random functions in the subset of Lua that probes may use, and a little beyond it.
local M = {}

-- What they have beside their arguments. Every variable stays below 2^31 and every expression below
-- 2^53, where LuaJIT's numbers and a probe's agree.
M.PRELUDE = [[
local out, lib, hist, kept = ...
local LIST, SPARSE = { 3, -7, 0, 12, 99, -1000, 5 }, { [-2] = 8, [0] = 1, [3] = false, [100] = -4 }
local NAMES, CODES = { "read", "write", "a name of over eight bytes", "" }, { read = 1, write = -2, [""] = 3 }
local function clamp(x, low, high) if x < low then return low elseif x > high then return high end return x end
local function both(x, y) return x + y, x - y end
local function positive(x) if x > 0 then return x end end
local function total(...) local sum = 0 for i = 1, select("#", ...) do sum = sum + (select(i, ...)) end return sum end
]]

local Generator = {}
Generator.__index = Generator

function Generator:below(count)
  self.state = self.state * 48271 % 2147483647
  return math.floor(self.state / 8) % count
end

function Generator:pick(list)
  return list[self:below(#list) + 1]
end

-- A capital after $ stands for an expression of that sort; the last of `FORMS` are its leaves.
local FORMS = {
  -- A number of up to 2^31.
  N = {
    "($W % 1000003)",
    "bit.tobit($W)",
    "math.floor($N / $D)",
    "math.ceil($N / $D)",
    "($W % $D)",
    "(-($N))",
    "($B and $N or $N)",
    "($B and $N or $B and $N or $N)",
    "($O or $N)",
    "math.min($N, $N)",
    "math.max($N, $N, $N)",
    "math.abs($N)",
    "clamp($N, $K, $N)",
    "bit.band($W, $N)",
    "bit.bor($N, $N, $K)",
    "bit.bxor($N, $W)",
    "bit.bnot($N)",
    "bit.bswap($N)",
    "bit.lshift($N, $N)",
    "bit.rshift($N, $K)",
    "bit.arshift($W, $N)",
    "bit.rol($N, $N)",
    "bit.ror($N, $K)",
    "tonumber($U % 1000)",
    'lib.cast("int", $U)',
    'lib.cast("unsigned short", $U)',
    'lib.cast("int8_t", $U)',
    "#$S",
    "(($S):byte(2) or 0)",
    "(($S):byte($N % 9 - 4) or 0)",
    "(({ $N, $N, x = $N })[$N % 3] or 7)",
    "r.count",
    "lib.ntohs($N)",
    leaves = { "$n", "$n", "$n", "$n", "$K" },
  },
  W = { "($N + $N)", "($N - $N)", "($N * $K)", "($N % 4096 * $N)", "total(both($N, $N))", leaves = { "$n" } },
  D = {
    "--[[divisor]]($N + tonumber(e.arg1 * 0))",
    "7",
    "-3",
    "8",
    "1",
    "($N % 5 + 1)",
    "(-1 - $N % 9)",
    leaves = { "3", "-16" },
  },
  K = { leaves = { "0", "1", "2", "-1", "3", "5", "31", "32", "33", "-64", "255", "1000", "65536" } },
  -- A number or nil.
  O = {
    "LIST[$N % 9]",
    "SPARSE[$N]",
    "CODES[$S]",
    "positive($N)",
    "($B and $N or nil)",
    leaves = { "$o", "nil" },
  },
  U = {
    "($U + $N % 65536)",
    "($U * $U)",
    "($U - $U)",
    "($U / 10)",
    "($U % 0x100000007ULL)",
    "bit.bxor($U, $U)",
    "bit.rshift($U, $N)",
    "bit.arshift($U, $K)",
    "bit.rol($U, $K)",
    "bit.bswap($U)",
    "($B and $U or $U)",
    leaves = { "e.arg4", "e.arg5", "0xfedcba9876543210ULL" },
  },
  S = {
    '(NAMES[$N % 6] or "none")',
    "($B and $S or $S)",
    "($S):sub(2, 11)",
    "($S):sub(1, 4)",
    "($S):sub($N % 9 - 4, $N % 15 - 7)",
    "($S .. $N):sub(1, 30)",
    '($S .. "/" .. $S):sub(-30):sub(1, 30)',
    "tostring($B)",
    "tostring($U)",
    '("%d|%5d|%-3s"):format($W, $K, $b):sub(1, 30)',
    '("%x %04X%%"):format($U, $N):sub(1, 30)',
    '("%07d%6.3s%u"):format($N, $S, $U):sub(1, 30)',
    "(r.name)",
    leaves = { "$s", '("read")', '("")' },
  },
  B = {
    "($N < $N)",
    "($N <= $W)",
    "($K > $N)",
    "($N >= $K)",
    "($N < 2.5)",
    "(-0.5 <= $N)",
    "($N == $N)",
    "($N ~= $K)",
    "($U > $U)",
    "($S == $S)",
    '(($S):find("^wr") ~= nil)',
    '(lib.ip($N % 3 * 0x1000000 + 10) == "10.0.0.1")',
    "($O == nil)",
    "($O ~= $N)",
    "($B == $B)",
    "(not $B)",
    "($B and $B)",
    "($B or $B)",
    leaves = { "$b", "($n > $n)", "($n % 2 == 0)" },
  },
}

local STATEMENTS = {
  "$n = $N",
  "$n = $N",
  "$n, $n = $n, $N",
  "$o = $O",
  "$b = $B",
  "$s = $S",
  "if $B then $; end",
  "if $B then $; else $; end",
  "if $B then $; elseif $B then $; else $; end",
  "if o1 then $n = o1 else $; end",
  "if o1 and o2 and o1 < o2 then $; end",
  "if $B then out:set(1, $N) return end",
  "for i = 1, 3 do $n = ($N + i) % 1009 if $B then break end end",
  "for i = 4, 1, -2 do local before = $N $; $n = (before + i) % 77 end",
  "for i, item in ipairs(LIST) do if item > $n then $n = i end end",
  "do local held = $N local function near(x) return math.abs(x - held) < 9 end $b = near($N) or near($K) end",
  "for i = $N % 3, $N % 5 do $n = ($N + i) % 1009 $; end",
  "for i = $N % 5, 0, -2 do $n, $n = $n, i if $B then break end end",
  "do local left = $N % 4 while left > 0 and $B do left = left - 1 $; end end",
  "do local left = $N % 4 repeat $; left = left - 1 until left < 0 or $B end",
  "do local x = $N % 99 while x do $s, s2 = s2, (s1 .. x):sub(1, 9) x = positive(x - 40) end end",
  "r.count = $N",
  "do local alias = r alias.name = $S end",
  "for _, item in ipairs({ $N, both($n % 99, $K) }) do $n = item end",
  "kept:set($N % 2, { count = $N, name = $S, flag = $B })",
  "do local got = kept:take($N % 2) if got and got.flag then $n, $s = got.count, got.name end end",
  "out:set(2, $W)",
  "hist:add($S, $B, $N)",
  "$o = out:get(2) and (out:take(2) or 0) % 999",
}

-- Each of these is outside the subset, unless its values happen to be known.
local STRAYS = { "$n = $N / 2 % 9", "$n = $O + 1", "if $N then $; end", "for _ = 1, 3, $N % 3 + 1 do $; end" }

local VARIABLES = {
  n = { "n1", "n2", "n3", "n4", "n5", "n6" },
  o = { "o1", "o2" },
  b = { "b1", "b2" },
  s = { "s1", "s2" },
}

function Generator:expand(template, depth)
  return (
    template:gsub("%$([%a;])", function(sort)
      if VARIABLES[sort] then
        return self:pick(VARIABLES[sort])
      elseif sort == ";" then
        local forms = self:below(100) == 0 and STRAYS or STATEMENTS
        self.strays = self.strays or forms == STRAYS
        return self:expand(depth > 0 and self:pick(forms) or "$n = $N", depth - 1) .. "\n"
      end
      local forms = FORMS[sort]
      local is_leaf = #forms == 0 or depth <= 0 or self:below(4) == 0
      return self:expand(self:pick(is_leaf and forms.leaves or forms), depth - 1)
    end)
  )
end

local FUNCTION = [[
return function(e)
local n1, n2, n3 = lib.cast("int", e.arg1), lib.cast("int", e.arg2), lib.cast("short", e.arg3)
local n4, n5, n6, o1, o2 = n1 % 8, 1, n2 % 5 - 2, positive(n3), nil
local b1, b2, s1, s2 = n1 > n2, true, "write", "read"
local r = { count = n3, name = "" }
kept:set(0, nil) kept:set(1, { count = n2, name = s1, flag = b1 })
$;$;
hist:add(s1, b1, r.count) hist:add(r.name, b2, #s2)
local numbers = n1 + 3 * n2 + 5 * n3 + 7 * n4 + 11 * n5 + 13 * n6 + 17 * (o1 or 1) + 19 * (o2 or 2)
out:set(3, numbers + (b1 and 100 or 0) + (b2 and 1000 or 0) + #s1 * 10000 + #s2)
end
]]

-- The keys that the functions set in `out`.
M.KEYS = 3

local EDGES = { 0, 1, 2, 3, 7, 100, 2 ^ 31 - 1, 2 ^ 31, 2 ^ 32 - 1, 2 ^ 32 - 2, 2 ^ 32 - 100, 65535 }

-- A function's source, some lists of arguments for it, and whether it may be refused.
function M.case(seed)
  local generator = setmetatable({ state = seed * 7919 % 2147483646 + 1 }, Generator)
  generator:below(1)
  local source, inputs =
    M.PRELUDE .. generator:expand(FUNCTION, seed % 25 == 0 and 4 or seed % 5 == 0 and 3 or 2), {}
  for i = 1, 4 do
    inputs[i] = {}
    for nth = 1, 5 do
      local large = generator:below(2 ^ 27) * 2 ^ 26 + generator:below(2 ^ 26)
      inputs[i][nth] = generator:below(2) == 0 and generator:pick(EDGES) or large
    end
  end
  return source, inputs, generator.strays
end

return M
