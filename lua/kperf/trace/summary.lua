--- Sums up a tracer's rows as they come. It holds a row for each distinct key, and none of theirs.
local build = require("kperf.internal.table.build")
local cell = require("kperf.internal.table.cell")
local check = require("kperf.check")
local grouping = require("kperf.internal.table.group")
local native_column = require("kperf.native.column")
local states = require("kperf.trace.states")
local tables = require("kperf.internal.table")

--- One ranking, by total duration. It is left out if the rows lack one of its columns.
---@class kperf.SummarySection
---@field title string
---@field by string|string[]
---@field sums? string|string[] more columns to add up
---@field where? table as for `t:where`
---@field tail? boolean adds `p99`, which is at most 6% too long
---@field from_stack? fun(stack: kperf.Stack): table gives the values of `by`. It is called for each distinct stack

---@class kperf.SummaryOptions
---@field sections kperf.SummarySection[]
---@field noun? string what to call a row, such as "call"

---@class kperf.Summary
---@field package noun string
---@field package sections kperf.SummarySection[]
---@field package parts kperf.Table[][] for each section, to be merged
---@field package tails kperf.Table[][] the same by key and bucket of durations, for each section with `tail`
---@field package buckets kperf.Table[]
---@field package open kperf.Table[] the unfinished rows
---@field package count integer
---@field package total number
---@field package lost integer
local Summary = {}
Summary.__index = Summary

local M = {}

-- Merging takes time for each key, so it is not done for each batch.
local MOST_PARTS, MOST_SMALL_PARTS = 32, 1024
local BUCKETS_TO_AN_OCTAVE = 12
local OPEN_COLUMNS = { "dur", "tid", "comm", "syscall", "state", "device", "addr", "path", "args", "stack" }

local SECTION = {
  title = check.string,
  by = check.list_of(check.string),
  sums = check.list_of(check.string),
  where = check.table,
  tail = check.boolean,
  from_stack = check.func,
}

local OPTIONS = {
  noun = check.string,
  sections = check.list_of(function(value, what)
    local section = check.options(check.table(value, what), SECTION, "a summary's section")
    check.string(section.title, "the title of a summary's section")
    check.table(section.by, "`by` of a summary's section")
    return section
  end),
}

---@param options kperf.SummaryOptions
---@return kperf.Summary
function M.new(options)
  options = check.options(options, OPTIONS, "summary.new")
  local summary = { noun = options.noun or "row", sections = options.sections or {} }
  summary.parts, summary.tails, summary.buckets, summary.open = {}, {}, {}, {}
  summary.count, summary.total, summary.lost = 0, 0, 0
  return setmetatable(summary, Summary)
end

---@param section kperf.SummarySection
---@param total string the column of durations to add up
---@param longest string and the one to take the largest of
---@return table<string, string>
local function aggregates_of(section, total, longest)
  local aggregates = { total = ("sum(%s)"):format(total), longest = ("max(%s)"):format(longest) }
  for _, name in
    ipairs(section.sums or {} --[[@as table]])
  do
    aggregates[name] = ("sum(%s)"):format(name)
  end
  return aggregates
end

---@param rows kperf.Table
---@param section kperf.SummarySection
---@param total string
---@param longest string
---@return kperf.Table
local function group(rows, section, total, longest)
  local aggregates = aggregates_of(section, total, longest)
  if section.from_stack then
    return rows:group("stack", aggregates)
  end
  return grouping.merge_alike(rows, section.by --[[@as string[] ]]):group(section.by, aggregates)
end

--- Turns totals by stack into those of a section with `from_stack`.
---@param totals kperf.Table
---@param section kperf.SummarySection
---@return kperf.Table
local function regroup(totals, section)
  local values = {}
  for row in totals:rows() do
    values[#values + 1] = section.from_stack(row.stack)
  end
  for _, key in
    ipairs(section.by --[[@as string[] ]])
  do
    local index = 0
    totals = totals:with(key, function()
      index = index + 1
      return values[index][key]
    end)
  end
  return totals:group(section.by, aggregates_of(section, "total", "longest"))
end

---@param parts kperf.Table[]
---@param section kperf.SummarySection
---@return kperf.Table[] one
local function merged(parts, section)
  return { group(tables.concat(parts), section, "total", "longest") }
end

---@param buckets kperf.Table[]
---@return kperf.Table
local function merged_buckets(buckets)
  return tables.concat(buckets):select({ "count", dur = "from" }):hist("dur")
end

--- Adds a part. Merging takes time for each key so far, so it waits until the newer parts have as many.
---@param parts kperf.Table[]
---@param part kperf.Table
---@param section kperf.SummarySection
---@return kperf.Table[]
local function with_part(parts, part, section)
  table.insert(parts, part)
  local newer = 0
  for i = 2, #parts do
    newer = newer + #parts[i]
  end
  return #parts > MOST_PARTS and (newer >= #parts[1] or #parts > MOST_SMALL_PARTS) and merged(parts, section)
    or parts
end

---@param section kperf.SummarySection
---@return kperf.SummarySection
local function by_bucket(section)
  return {
    title = section.title,
    by = {
      "bucket",
      unpack(section.by --[[@as string[] ]]),
    },
  }
end

--- Adds to each row of a ranking the longest duration in the bucket that has its 99th percentile.
---@param top kperf.Table
---@param buckets kperf.Table
---@param by string[]
---@param stack? string the key that `top` has as text
---@return kperf.Table
local function with_tail(top, buckets, by, stack)
  local function key_of(row)
    local words = {}
    for i, name in ipairs(by) do
      local value = row[name]
      words[i] = name == stack and value and type(value) ~= "string" and cell.stack(value)
        or type(value) == "number" and ("%.17g"):format(value)
        or tostring(value)
    end
    return table.concat(words, "\0")
  end
  local left, tails = {}, {}
  for row in top:rows() do
    left[key_of(row)] = math.ceil(0.99 * row.count)
  end
  for row in buckets:sort("bucket", "longest"):rows() do
    local key = key_of(row)
    if (left[key] or 0) > 0 then
      left[key], tails[key] = left[key] - row.count, row.longest
    end
  end
  return top:with("p99", function(row)
    return tails[key_of(row)]
  end, { unit = "ns" })
end

--- The ones of `names` that `rows` have.
---@param rows kperf.Table
---@param names string[]
---@return string[]
local function present(rows, names)
  local found = {}
  for _, name in ipairs(names) do
    found[#found + 1] = rows:has(name) and name or nil
  end
  return found
end

---@param rows kperf.Table
function Summary:add(rows)
  self.lost = self.lost + (tables.source_stats(rows).lost or 0)
  if #rows == 0 then
    return
  end
  self.count, self.total = self.count + #rows, self.total + rows:sum("dur")
  for i, section in ipairs(self.sections) do
    local by = section.from_stack and { "stack" } or section.by --[[@as string[] ]]
    if #present(rows, by) == #by then
      local chosen = section.where and rows:where(section.where) or rows
      for _, key in ipairs(by) do
        chosen = key == "state" and states.split(chosen) or chosen
      end
      self.parts[i] = with_part(self.parts[i] or {}, group(chosen, section, "dur", "dur"), section)
      if section.tail and not section.from_stack then
        local buckets = native_column.log_buckets("bucket", chosen, "dur", BUCKETS_TO_AN_OCTAVE)
        local tails = group(build.add(chosen, "bucket", buckets), by_bucket(section), "dur", "dur")
        self.tails[i] = with_part(self.tails[i] or {}, tails, by_bucket(section))
      end
    end
  end
  table.insert(self.buckets, rows:hist("dur"))
  self.buckets = #self.buckets > MOST_PARTS and { merged_buckets(self.buckets) } or self.buckets
  local open = rows:has("unfinished") and rows:where({ unfinished = true })
  if open and #open > 0 then
    table.insert(self.open, open:select(present(open, OPEN_COLUMNS)))
  end
end

--- The key of a section that is a stack, as `stack` and `holder_stack` are.
---@param rows kperf.Table
---@return string?
local function stack_of(rows)
  for _, name in ipairs(rows:names()) do
    if name:find("%f[%w]stack$") then
      return name
    end
  end
end

---@param summary kperf.Summary
---@param index integer
---@param count integer
---@return kperf.Table
local function ranking(summary, index, count)
  local section = summary.sections[index]
  summary.parts[index] = merged(summary.parts[index], section)
  local top = summary.parts[index][1]
  top = section.from_stack and regroup(top, section) or top
  local stack = stack_of(top)
  top = top:sort("-total")
  if stack then
    -- Those that tie go by their text, so all that are as long as the last one shown need theirs.
    local shown = #top:head(count)
    local last = shown > 0 and top[shown].total
    top = (last and top:where({ total = { min = last } }) or top):with(stack, function(row)
      return row[stack] and cell.stack(row[stack])
    end)
    top = top:sort(section.by):sort("-total")
  end
  top = top:head(count)
  top = top:with("mean", function(row)
    return math.floor(row.total / row.count + 0.5)
  end, { unit = "ns" })
  top = top:with("percent", function(row)
    return 100 * row.total / math.max(summary.total, 1)
  end, { unit = "%" })

  -- A stack is too long to have anything after it.
  local names = {
    "count",
    "total",
    "mean",
    "longest",
    unpack(section.sums or {} --[[@as table]]),
  }
  table.insert(names, "percent")
  local by = section.by --[[@as string[] ]]
  if summary.tails[index] then
    top = with_tail(top, merged(summary.tails[index], by_bucket(section))[1], by, stack)
    table.insert(names, 4, "p99")
  end
  for i, key in ipairs(by) do
    table.insert(names, (key == stack or key == "args") and #names + 1 or math.min(i, #names), key)
  end
  return top:select(names)
end

--- Each section that has any rows; then the histogram of durations, and what was unfinished.
---@param count integer the most rows of each
---@return { title: string, rows: kperf.Table }[]
function Summary:tables(count)
  local list = {}
  for i, section in ipairs(self.sections) do
    local rows = self.parts[i] and ranking(self, i, count)
    list[#list + 1] = rows and #rows > 0 and { title = section.title, rows = rows } or nil
  end
  if self.count > 0 then
    table.insert(list, math.min(2, #list + 1), { title = "Durations", rows = merged_buckets(self.buckets) })
  end
  if self.open[1] then
    table.insert(list, { title = "Unfinished", rows = tables.concat(self.open):sort("-dur"):head(count) })
  end
  return list
end

--- A line of totals and the tables, as text.
---@param count integer the most rows of each table
---@param layout? { width: integer?, color: boolean?, cut_stacks: boolean? } the first two as for `t:format`
---@return string
function Summary:format(count, layout)
  layout = layout or {}
  local plural = self.count == 1 and "" or "s"
  local total, lost = cell.with_unit.ns(self.total), cell.integer(self.lost)
  local texts =
    { ("%s %s%s, %s in all, %s lost\n"):format(cell.integer(self.count), self.noun, plural, total, lost) }
  for _, each in ipairs(self:tables(count)) do
    local has_stacks = stack_of(each.rows) ~= nil or each.rows:has("args")
    local text = each.rows:format({
      width = (layout.cut_stacks or not has_stacks) and layout.width or nil,
      color = layout.color,
      bar = each.rows:has("percent") and not has_stacks and "percent",
    })
    table.insert(texts, ("\n%s\n%s"):format(each.title, text))
  end
  return table.concat(texts)
end

return M
