--- How far a Table can be trusted, from its statistics.
local host = require("kperf.native.host")

-- A flaw in this share of the rows can change a conclusion.
local NOTABLE = 0.01

-- Those marked `always` are reported at 0 too, since a reader will wonder.
local FLAWS = {
  {
    stat = "lost",
    label = "lost",
    always = true,
    meaning = "Rows that found no room, and are in no figure here.",
  },
  {
    stat = "truncated",
    label = "cut",
    always = true,
    meaning = "Stacks that end in [truncated]: their outer callers are unknown.",
  },
  {
    stat = "unnamed",
    label = "unnamed",
    notable = 0.05,
    always = true,
    meaning = "Rows in code without a symbol. Debug files would name them.",
  },
  {
    stat = "discarded",
    label = "withheld",
    meaning = "Samples that the kernel left out, with room to spare.",
  },
  {
    stat = "throttled",
    label = "throttled",
    meaning = "Times that the kernel held sampling back: busy moments are under-counted.",
  },
  {
    stat = "lost_mappings",
    label = "missed mappings",
    meaning = "Lost records of forks and mappings: some code may be unnamed.",
  },
  { stat = "lost_stacks", label = "lost stacks", meaning = "Rows whose stack found no room." },
  {
    stat = "lost_switches",
    label = "missed switches",
    meaning = "Lost records of the kernel's: some rows may lack a thread or a name.",
  },
  {
    stat = "truncations",
    label = "full buffers",
    meaning = "Times that SPE stopped until its buffer was emptied.",
  },
  {
    stat = "collisions",
    label = "collisions",
    meaning = "Stretches in which SPE samples collided: what follows slow operations is under-counted.",
  },
  { stat = "damaged", label = "damaged", meaning = "Records with bytes that are no packet." },
  { stat = "threadless", label = "threadless", meaning = "Rows whose thread is not known." },
  {
    stat = "orphaned",
    label = "orphaned",
    meaning = "Samples of events that the file does not describe, which are left out.",
  },
  {
    stat = "late",
    label = "late",
    meaning = "Samples stored far from their time, whose names may be missing.",
  },
  {
    stat = "multiplexed",
    label = "multiplexed",
    meaning = "Rows whose events shared the counters: their counts are scaled estimates.",
  },
  { stat = "unscheduled", label = "unscheduled", meaning = "Rows in which an event never got a counter." },
  { stat = "skipped", label = "skipped ticks", meaning = "Intervals that were merged into the next row." },
}

local FACTS = {
  { stat = "event", form = "%s" },
  { stat = "stack", form = "%s stacks" },
  { stat = "mode", form = "%s mode only" },
  { stat = "backend", form = "%s backend" },
  { stat = "uncounted", form = "not counted: %s" },
}

local M = {}

---@param t kperf.Table
---@return string[]? facts how the rows were taken
---@return { label: string, count: number, meaning: string, is_notable: boolean }[]? flaws
function M.of(t)
  local stats, facts, flaws = t:stats(), {}, {}
  for _, fact in ipairs(FACTS) do
    local value = stats[fact.stat]
    facts[#facts + 1] = type(value) == "string" and host.printable(fact.form:format(value)) or nil
  end
  for _, flaw in ipairs(FLAWS) do
    local count = stats[flaw.stat]
    local applies = flaw.stat ~= "truncated" or t:has("stack")
    if type(count) == "number" and applies and (count > 0 or flaw.always) then
      table.insert(flaws, {
        label = flaw.label,
        count = count,
        meaning = flaw.meaning,
        is_notable = count > 0 and count >= (flaw.notable or NOTABLE) * #t,
      })
    end
  end
  return facts[1] and facts, flaws[1] and flaws
end

return M
