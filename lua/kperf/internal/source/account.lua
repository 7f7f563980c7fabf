--- What a source has made and lost: its totals, the share of each read, and warnings of its losses.
local check = require("kperf.check")
local host = require("kperf.native.host")
local internal = require("kperf.internal.table.internal")
local merged = require("kperf.internal.merged")
local shape = require("kperf.internal.source.shape")

--- Gives the warning for a total that is above zero.
---@alias kperf.LossWarning fun(stats: table<string, any>): string?

---@class kperf.Account
---@field package options table the source's
---@field package traits kperf.SourceTraits
---@field package shape table<string, string?> how the rows are split
---@field package totals table<string, number> as last seen
---@field package taken table<string, number> the totals at the last read
---@field package warned table<string, number|boolean> each total as it was when it was warned of
---@field package noticed? number when a loss first showed
local Account = {}
Account.__index = Account

local EARLY_WARNING_NS = 10e9

---@param options table the source's
---@param traits kperf.SourceTraits
---@param is_stored boolean stored rows say themselves how they are split
---@return kperf.Account
function Account.new(options, traits, is_stored)
  return setmetatable({
    options = options,
    traits = traits,
    shape = is_stored and {} or shape.facts(options, traits.keys),
    totals = {},
    taken = {},
    warned = {},
  }, Account)
end

--- A few cut stacks or withheld samples are usual, and change no conclusion.
---@param count number
---@param rows number
---@return boolean
function Account.is_notable(count, rows)
  return count >= math.max(rows / 100, 3)
end

--- As in "lost 3 of 90 samples". A flight recorder counts only the rows that were read from it.
---@param stats table<string, any> as a kperf.LossWarning gets them
---@param noun string
---@return string
function Account.describe_lost(stats, noun)
  return stats.is_flight_recorder and ("lost %d %s"):format(stats.lost, noun)
    or ("lost %d of %d %s"):format(stats.lost, stats.rows + stats.lost, noun)
end

---@param account kperf.Account
---@param since table<string, number>
---@return table<string, any>
local function stats_since(account, since)
  local stats = {}
  for name, total in pairs(account.totals) do
    stats[name] = type(total) == "number" and total - (since[name] or 0) or total
  end
  return merged(stats, account.shape, account.traits.facts)
end

--- The totals since the source was opened, with its facts.
---@return table<string, any>
function Account:stats()
  return stats_since(self, {})
end

--- Takes note of the driver's totals, and warns once if `memory` has cut the history short.
---@param totals table<string, number>
function Account:update(totals)
  local options, short_by = self.options, totals.history_short_by or 0
  self.totals = totals
  if short_by > 0 and options.keep and not self.warned.history then
    self.warned.history = true
    host.warn(
      ("%s: %.3g MiB of memory held only %.3g s of the %.3g s to keep\n  %s"):format(
        options.name,
        options.memory / 2 ^ 20,
        math.max(options.keep - short_by, 0) / 1e9,
        options.keep / 1e9,
        "raise `memory`, or record less"
      )
    )
  end
end

--- Warns of each kind of loss with its final totals. The figures of a loss's first moment would
--- mislead, but a source may run for weeks, so one that goes on for long also says once how it stands.
---@param is_final? boolean
function Account:warn_of_losses(is_final)
  local warnings = self.traits.warnings or {}
  for _, name in ipairs(check.sorted_keys(warnings)) do
    local total, warned = self.totals[name], self.warned[name]
    if type(total) == "number" and total > 0 and (not warned or is_final and warned ~= total) then
      self.noticed = self.noticed or host.now()
      local stats = self:stats()
      stats.is_flight_recorder = self.options.keep ~= nil
      local text = (is_final or host.now() > self.noticed + EARLY_WARNING_NS) and warnings[name](stats)
      if text then
        self.warned[name] = total
        host.warn(("%s: %s%s"):format(self.options.name, is_final and "" or "so far, ", text))
      end
    end
  end
end

--- `rows` with the source's name, and what it has lost since the last read.
---@param rows kperf.Table
---@param take boolean
---@return kperf.Table
function Account:label(rows, take)
  local stats, target = stats_since(self, self.taken), self.options.target
  -- `idle` holds for just so many rows: see table/elapsed.lua.
  stats.rows, stats.source = stats.idle and stats.rows or nil, self.options.name
  stats.recording = target and target.recording and target.path
  if take then
    self.taken = self.totals
  end
  return internal.with_stats(rows, stats)
end

return Account
