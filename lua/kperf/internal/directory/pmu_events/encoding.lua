--- Turns an event of pmu-events, or of Intel's perfmon, into an event spec, by the rules of perf's jevents.py.
local intel = require("kperf.cpus.shared.intel")

local M = {}

local PMUS = {
  CBO = "uncore_cbox",
  SBO = "uncore_sbox",
  ["QPI LL"] = "uncore_qpi",
  ["UPI LL"] = "uncore_upi",
  ["iMPH-U"] = "uncore_arb",
  L3PMC = "amd_l3",
  DFPMC = "amd_df",
  UMCPMC = "amd_umc",
}

--- The term of the PMU's format that each field sets, and its lowest bit in an x86 core's raw code.
-- stylua: ignore
local FIELDS = {
  { "ConfigCode", "config" }, { "EventidCode", "eventid" }, { "NodeType", "type" },
  { "UMask", "umask" }, { "EdgeDetect", "edge", 18 }, { "AnyThread", "any", 21 },
  { "Invert", "inv", 23 }, { "CounterMask", "cmask", 24 },
  { "PortMask", "ch_mask" }, { "FCMask", "fc_mask" }, { "RdWrMask", "rdwrmask" },
  { "EnAllCores", "enallcores" }, { "EnAllSlices", "enallslices" },
  { "SliceId", "sliceid" }, { "ThreadMask", "threadmask" },
}

--- The PMU of a `Unit`; nil for the cores of a CPU that has one kind.
---@param unit? string
---@return string?
function M.pmu(unit)
  if not unit or unit == "core" or unit == "cpu" then
    return nil
  elseif unit:find("^hisi_") then
    return (unit:gsub(",(.*)", "*_%1*"))
  end
  local is_named = unit:find("^cpu_")
    or unit:find("^arm_")
    or unit:find("^ali_")
    or unit:find("^imx")
    or unit:find("^uncore_")
  return PMUS[unit] or is_named and unit or "uncore_" .. unit:lower()
end

---@param pmu? string
---@return boolean
function M.is_core(pmu)
  return not pmu or pmu:find("^cpu_") ~= nil
end

--- A field's first number, as it is written, since a double cannot hold them all; nil for 0.
---@param entry table
---@param field string
---@return string?
local function digits(entry, field)
  local text = (entry[field] or "0"):match("^%s*([^,]-)%s*%f[,%z]") or "0"
  if not text:find("^0[xX]%x+$") and not text:find("^%d+$") then
    error(('%s of "%s" is "%s", which is not a number'):format(field, entry.EventName, text), 0)
  end
  return tonumber(text) ~= 0 and text or nil
end

--- The raw code of a core's event. On x86 the upper bits of the event and its mask lie apart.
---@param entry table
---@param is_x86 boolean
---@return integer
function M.code(entry, is_x86)
  local event, mask = tonumber(digits(entry, "EventCode")) or 0, tonumber(digits(entry, "UMask")) or 0
  if not is_x86 then
    return event
  end
  local code = event % 256
    + mask % 256 * 2 ^ 8
    + math.floor(event / 256) * 2 ^ 32
    + (tonumber(digits(entry, "UMaskExt")) or math.floor(mask / 256)) * 2 ^ 40
  for _, field in ipairs(FIELDS) do
    code = code + (field[3] and (tonumber(digits(entry, field[1])) or 0) * 2 ^ field[3] or 0)
  end
  return code
end

--- A spec with more terms, such as "cmask=1".
---@param spec string
---@param terms string
---@return string
function M.with_terms(spec, terms)
  if terms == "" then
    return spec
  end
  -- A generic event takes no terms.
  local raw = { cycles = "r3c", instructions = "rc0" }
  local pmu, own = spec:match("^(.*)/(.*)/$")
  return pmu and ("%s/%s,%s/"):format(pmu, raw[own] or own, terms)
    or ("%s/%s/"):format(raw[spec] or spec, terms)
end

---@param entry table
---@param is_x86 boolean
---@return string
function M.spec(entry, is_x86)
  local pmu = M.pmu(entry.Unit)
  if M.is_core(pmu) then
    local code = intel.fixed_events[entry.EventName:lower()] or M.code(entry, is_x86)
    local spec = type(code) == "number" and ("r%x"):format(code) or tostring(code)
    local register = digits(entry, "MSRIndex") and digits(entry, "MSRValue")
    return M.with_terms(
      pmu and ("%s/%s/"):format(pmu, spec) or spec,
      register and "config1=" .. register or ""
    )
  end
  local event = (tonumber(digits(entry, "EventCode")) or 0) + (tonumber(digits(entry, "ExtSel")) or 0) * 256
  local terms = { not entry.ConfigCode and not entry.EventidCode and ("event=0x%x"):format(event) or nil }
  for _, field in ipairs(FIELDS) do
    local value = digits(entry, field[1])
    terms[#terms + 1] = value and field[2] .. "=" .. value
  end
  terms[#terms + 1] = (entry.Filter or ""):find("=") and entry.Filter or nil
  return ("%s/%s/"):format(pmu, terms[1] and table.concat(terms, ",") or "config=0")
end

return M
