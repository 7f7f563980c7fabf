--- Whether a difference between two shares is more than chance.
local ffi = require("ffi")

ffi.cdef("double lgamma(double); double erfc(double);")

--- One key on one side.
---@class kperf.Share
---@field share number of 1
---@field size number how many independent, equally heavy rows the whole side is worth
---@field variance number of `share`, from how the weights of the key's own rows spread

local M = {}

---@param n number
---@param k number
---@return number
local function log_choose(n, k)
  return ffi.C.lgamma(n + 1) - ffi.C.lgamma(k + 1) - ffi.C.lgamma(n - k + 1)
end

--- Fisher's exact test: twice the chance that `hits` or more of `both` fall to the first side.
---@param hits number
---@param both number
---@param size number of the first side
---@param other_size number
---@return number
local function exact_test(hits, both, size, other_size)
  local term = math.exp(
    log_choose(size, hits) + log_choose(other_size, both - hits) - log_choose(size + other_size, both)
  )
  local tail = 0
  while term > tail * 1e-9 do
    tail = tail + term
    term = term * (size - hits) * (both - hits) / ((hits + 1) * (other_size - both + hits + 1))
    hits = hits + 1
  end
  return math.min(2 * tail, 1)
end

--- The chance of so large a difference if nothing had changed.
---@param a kperf.Share
---@param b kperf.Share
---@return number
function M.chance(a, b)
  if a.size == 0 or b.size == 0 or a.share == b.share then
    return 1
  elseif a.share < b.share then
    a, b = b, a
  end
  local hits = a.share * a.size
  local by_counts = exact_test(hits, hits + b.share * b.size, a.size, b.size)
  -- A few heavy rows can move a share far, however many light ones there are beside them.
  local by_weights = ffi.C.erfc((a.share - b.share) / math.sqrt(2 * (a.variance + b.variance)))
  return math.max(by_counts, by_weights)
end

--- Holm's method: which of many chances are small enough that any mistake has the chance `level`.
---@param chances number[]
---@param level number
---@return boolean[]
function M.judge(chances, level)
  local candidates, verdicts = {}, {}
  for key, chance in ipairs(chances) do
    verdicts[key] = false
    candidates[#candidates + 1] = chance <= level and key or nil
  end
  table.sort(candidates, function(a, b)
    return chances[a] < chances[b]
  end)
  for rank, key in ipairs(candidates) do
    if chances[key] * (#chances - rank + 1) > level then
      break
    end
    verdicts[key] = true
  end
  return verdicts
end

return M
