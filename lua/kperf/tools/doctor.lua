--- Says what works on this machine, why the rest does not, and what to do about it.
local health = require("kperf.directory.health")
local kperf = require("kperf")

local options = kperf.options({
  "Tries each facility on its own process, and says what works, why not, and the remedy.",
  [[
Examples:
   kperf-lua doctor
   kperf-lua doctor --json | jq '.[] | select(.works | not)'

The exit status is 1 if not even software events can be counted.]],
  json = { default = false, help = "Print a JSON array of name, works, detail and remedy" },
})

local findings = health.examine()
if options.json then
  print(require("cjson").encode(findings))
else
  print(health.summary() .. "\n")
  for _, finding in ipairs(findings) do
    print(("%-4s %-19s %s"):format(finding.works and "ok" or "no", finding.name, finding.detail))
    if finding.remedy then
      print(("%-24s %s"):format("", finding.remedy))
    end
  end
end
os.exit(findings[1].works and 0 or 1)
