-- Prints the three hottest functions of each second, for as long as you like, in constant memory:
--   kperf-lua watch.lua -p PID
local kperf = require("kperf")

for second in kperf.sample():batches("1s") do
  local hottest = {}
  for row in second:top("func", 3):rows() do
    table.insert(hottest, ("%s %.0f%%"):format(kperf.printable(row.func), row.percent))
  end
  print(os.date("%H:%M:%S"), #second .. " samples", table.concat(hottest, ", "))
end
