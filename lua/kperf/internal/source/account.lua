--- What a source has made and lost: its totals, the share of each take, and one warning of each loss.
local check = require("kperf.check")
local host = require("kperf.native.host")
local shape = require("kperf.internal.source.shape")

--- Gives the warning for a total that is above zero.
---@alias kperf.LossWarning fun(stats: table<string, any>): string?

---@class kperf.Account
---@field package options table the source's
---@field package traits kperf.SourceTraits
---@field package shape table<string, string?> how the rows are split
---@field package totals table<string, number> as last seen
---@field package taken table<string, number> the totals at the last take
---@field package warned table<string, boolean>
local Account = {}
Account.__index = Account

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

---@param account kperf.Account
---@param since table<string, number>
---@return table<string, any>
local function stats_since(account, since)
  local stats = {}
  for name, total in pairs(account.totals) do
    stats[name] = type(total) == "number" and total - (since[name] or 0) or total
  end
  for _, facts in ipairs({ account.shape, account.traits.facts }) do
    for name, fact in pairs(facts) do
      stats[name] = fact
    end
  end
  return stats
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

--- Warns of each kind of loss the first time that it shows.
function Account:warn_of_losses()
  local warnings = self.traits.warnings or {}
  for _, name in ipairs(check.sorted_keys(warnings)) do
    local total = self.totals[name]
    local is_new = not self.warned[name] and type(total) == "number" and total > 0
    local text = is_new and warnings[name](self:stats())
    if text then
      self.warned[name] = true
      host.warn(self.options.name .. ": " .. text)
    end
  end
end

--- `rows` with the source's name, and what it has lost since the last take.
---@param rows kperf.Table
---@param take boolean
---@return kperf.Table
function Account:label(rows, take)
  local stats, target = stats_since(self, self.taken), self.options.target
  stats.rows, stats.source = nil, self.options.name
  stats.recording = target and target.recording and target.path
  if take then
    self.taken = self.totals
  end
  return require("kperf.internal.table.internal").with_stats(rows, stats)
end

return Account
