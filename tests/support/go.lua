-- The Go workload, whose goroutines share threads.
local binaries = require("support.binaries")
local support = require("support")
local waits = require("support.waits")

local M = {}

local built = {}

-- The workload, stripped, as the `go` on the PATH builds it.
function M.program()
  waits.need_root()
  if support.in_guest then
    return support.workload("goroutines")
  end
  support.need("go")
  if not built[1] then
    built[1] = support.build .. "/goroutines"
    local command =
      "CGO_ENABLED=0 GOCACHE=%s/go-cache go build -ldflags='-s -w' -o %s tests/workloads/goroutines.go"
    binaries.shell(support.root, command:format(support.build, built[1]))
  end
  return built[1]
end

return M
