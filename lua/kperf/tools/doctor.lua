--- Says what works on this machine, why the rest does not, and what to do about it.
local health = require("kperf.directory.health")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Tries each facility on its own process, and says what works, why not, and the remedy.",
  examples = [[
   kperf-lua doctor
   kperf-lua doctor --only works=false --json
   kperf-lua doctor --verify

The exit status is 1 if not even software events can be counted, or with --verify if a figure is wrong.]],
  target = false,
  shared = "only",
  options = {
    json = { default = false, help = "Print a JSON array of name, works, detail and remedy; or of verdicts." },
    verify = { default = false, help = "Check counters and SPE against workloads with known answers." },
  },
})

---@param verdict kperf.Verdict
local function print_verdict(verdict)
  local text = verdict.detail
  if verdict.least then
    local bounds = verdict.most and ("%.8g to %.8g"):format(verdict.least, verdict.most)
      or "at least " .. verdict.least
    local measured = verdict.measured
      and (verdict.measured % 1 == 0 and "%d" or "%.3f"):format(verdict.measured)
    text = ("%-34s %9s  (%s)"):format(text, measured or "none", bounds)
  end
  print(
    ("%-4s %-22s %s"):format(verdict.result == "fail" and "FAIL" or verdict.result, verdict.workload, text)
  )
end

if tool.options.verify then
  local verification = require("kperf.directory.verification")
  local verdicts, totals, shown = verification.run(), { pass = 0, fail = 0, skip = 0 }, {}
  for _, verdict in ipairs(verdicts) do
    totals[verdict.result] = totals[verdict.result] + 1
  end
  local columns = { "workload", "result", "detail", "measured", "least", "most" }
  for row in tool:filter(kperf.table(verdicts, columns)):rows() do
    table.insert(shown, row:copy())
  end
  if tool.options.json then
    print(shown[1] and require("cjson").encode(shown) or "[]")
  else
    print(("kperf-lua %s\n%s\n%s\n"):format(kperf.version, health.summary(), verification.hardware()))
    for _, verdict in ipairs(shown) do
      print_verdict(verdict)
    end
    print(("\n%d passed, %d failed, %d skipped"):format(totals.pass, totals.fail, totals.skip))
  end
  os.exit(totals.fail == 0 and 0 or 1)
end

local all, findings = health.examine(), {}
for row in tool:filter(kperf.table(all, { "name", "works", "detail", "remedy" })):rows() do
  table.insert(findings, row:copy())
end
if tool.options.json then
  print(findings[1] and require("cjson").encode(findings) or "[]")
else
  print(health.summary() .. "\n")
  for _, finding in ipairs(findings) do
    print(("%-4s %-19s %s"):format(finding.works and "ok" or "no", finding.name, finding.detail))
    if finding.remedy then
      print(("%-24s %s"):format("", finding.remedy))
    end
  end
end
os.exit(all[1].works and 0 or 1)
