--- Turns rows of counts into the lines that `stat` prints, and repeated runs into their means.
local M = {}

local NAN = 0 / 0
local KEYS = {
  cpu = { "cpu" },
  core = { "socket", "core" },
  cluster = { "socket", "cluster" },
  socket = { "socket" },
  node = { "node" },
  thread = { "pid", "tid", "comm" },
  process = { "pid", "comm" },
  cgroup = { "cgroup" },
}

--- The columns that tell rows apart.
---@param per string[]
---@return string[]
function M.keys(per)
  local keys, seen = {}, {}
  for _, split in ipairs(per) do
    for _, key in ipairs(KEYS[split]) do
      keys[#keys + 1] = not seen[key] and key or nil
      seen[key] = true
    end
  end
  return keys
end

---@param rate number
---@return string
local function per_second(rate)
  local step = math.min(math.max(math.floor(math.log10(rate) / 3), 0), 3)
  return ("%8.3f %s/sec"):format(rate / 1000 ^ step, ({ "", "K", "M", "G" })[step + 1])
end

--- The rate that is usually wanted of an event.
---@param line kperf.CountLine
---@param values table<string, number> its row's, with `dur`
---@return string?
local function note_on(line, values)
  local function ratio(format, divisor, factor)
    local value = line.value * (factor or 1) / (values[divisor] or NAN)
    return value - value == 0 and format:format(value) or nil
  end
  local name, letters = line.event:match("^(.-)(:%a+)$")
  name, letters = name or line.event, letters or ""
  local clock = values["task-clock"] or values["cpu-clock"]
  return (name == "task-clock" or name == "cpu-clock") and ratio("%8.3f CPUs utilized", "dur")
    or name == "cycles" and ratio("%8.3f GHz", "task-clock")
    or name == "instructions" and ratio("%8.3f instructions a cycle", "cycles" .. letters)
    or name == "branch-misses" and ratio("%8.3f %% of all branches", "branches" .. letters, 100)
    or not line.unit and clock and clock > 0 and line.value >= 0 and per_second(line.value / clock * 1e9)
    or nil
end

-- Student's t for a two-sided 95% interval, by degrees of freedom.
local STUDENT = { 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228 }

---@param freedom integer
---@return number
local function student(freedom)
  return STUDENT[freedom] or 1.95996 + 2.37227 / freedom + 2.8225 / freedom ^ 2 + 2.5558 / freedom ^ 3
end

---@param rows table[]
---@param name string
---@return number mean of the values that are not NaN
---@return number ci95 half the width of its 95% confidence interval; NaN with fewer than two
function M.mean(rows, name)
  local count, mean, squares = 0, 0, 0
  for _, row in ipairs(rows) do
    local value = row[name] or NAN
    if value == value then
      count = count + 1
      local distance = value - mean
      mean = mean + distance / count
      squares = squares + distance * (value - mean)
    end
  end
  return count > 0 and mean or NAN,
    count > 1 and student(count - 1) * (squares / (count - 1) / count) ^ 0.5 or NAN
end

--- The lines of one row, or of its mean over several runs.
---@param rows table[]
---@param plan kperf.Plan
---@param keys string[]
---@param refusals table<string, { cause: string }>
---@return kperf.CountLine[]
function M.of(rows, plan, keys, refusals)
  local shared, values, lines = {}, { dur = M.mean(rows, "dur") }, {}
  for _, key in ipairs(keys) do
    shared[key] = rows[1][key]
  end
  local coverage = M.mean(rows, "coverage")
  for _, list in ipairs({ plan.columns, plan.metrics }) do
    for _, entry in ipairs(list) do
      local mean, ci95 = M.mean(rows, entry.name)
      values[entry.name] = mean
      lines[#lines + 1] = not entry.hidden
          and {
            keys = shared,
            event = entry.name,
            value = mean,
            ci95 = ci95,
            unit = entry.unit,
            coverage = coverage,
            is_metric = list == plan.metrics,
          }
        or nil
    end
  end
  for _, line in ipairs(lines) do
    local refusal = refusals[line.event]
    line.note = refusal and (refusal.cause:gsub('^cannot count ".-": ', ""))
      or not line.is_metric and note_on(line, values)
      or nil
  end
  return lines
end

return M
