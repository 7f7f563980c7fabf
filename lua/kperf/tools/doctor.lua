--- Says what works on this machine, why the rest does not, and what to do about it.
local health = require("kperf.directory.health")
local kperf = require("kperf")

local tool = kperf.tool.new({
  about = "Tries each facility on its own process, and says what works, why not, and the remedy.",
  examples = [[
   kperf-lua doctor
   kperf-lua doctor --only works=false --json

The exit status is 1 if not even software events can be counted.]],
  target = false,
  shared = "only",
  options = { json = { default = false, help = "Print a JSON array of name, works, detail and remedy." } },
})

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
