-- A Table with enough rows, and enough distinct keys, for every way in which operations share out work.
local kperf = require("kperf")

local M = {}

M.NAMES = { "id", "few", "many", "sparse", "unique", "word", "path", "real", "gappy", "stray", "odd" }

function M.rows()
  math.randomseed(1)
  local rows = {}
  for id = 1, 270000 do
    local skewed = math.floor(3000 ^ math.random())
    rows[id] = {
      id = id,
      few = math.random(-2, 2),
      many = math.random(50000),
      sparse = skewed * 1000000007,
      unique = math.random(2 ^ 26) * 2 ^ 26 + math.random(2 ^ 26) - 2 ^ 51,
      word = "w" .. skewed % 40,
      path = ("/usr/lib/%d\0/%d"):format(skewed % 7, math.random(3000)),
      real = (math.random() - 0.3) * 10 ^ math.random(-8, 8),
      stray = id == 200001 and 900 or id % 3,
      odd = id % 4 * 2 + (id == 100001 and 1 or 0),
      gappy = id % 11 ~= 0 and (id % 13 == 0 and 0 / 0 or skewed / 3) or nil,
    }
  end
  return rows
end

-- A line for each of many operations, which depends on every bit of every number in the result.
function M.print_digests()
  local ffi = require("ffi")
  local cell = ffi.new("union { double real; uint32_t halves[2]; }")
  local function digest(result, ...)
    local hash = #result
    for _, name in ipairs({ ... }) do
      local column = result:col(name)
      for row = 1, #result do
        cell.real = column[row] or -1
        hash = (hash * 65599 + cell.halves[0] + 3 * cell.halves[1]) % 4294967291
      end
    end
    print(hash)
  end

  local t = kperf.table(M.rows(), M.NAMES)
  local aggregates =
    { a = "sum(real)", b = "stddev(real)", c = "mean(gappy)", d = "p90(real)", e = "max(id)" }
  for _, keys in ipairs({ {}, { "few" }, { "sparse" }, { "many", "word" }, { "few", "unique" } }) do
    digest(t:group(keys, aggregates), "count", "a", "b", "c", "d", "e")
  end
  for _, keys in ipairs({ { "few" }, { "word", "stray" }, { "sparse" }, { "unique", "few" } }) do
    digest(t:group(keys, { a = "sum(real)", b = "stddev(id)", c = "sum(gappy)" }), "count", "a", "b", "c")
  end
  digest(t:sort({ "few", "-gappy", "path" }), "id")
  digest(t:where({ real = { min = 0 }, word = { match = "1" } }), "id")
  digest(t:join(t:head(2000), "many"), "id", "id_2")
  digest(t:top("sparse", 50, { weight = "real" }), "sparse", "weight", "percent")
  digest(t:hist("gappy"), "from", "count")
end

return M
