--- The profiles that BOLT and clang optimize a binary with, which are written in C.
local check = require("kperf.check")
local errors = require("kperf.errors")
local native = require("kperf.native.branches")

local OPTIONS = { binary = check.c_string, symbols = check.c_string }

function OPTIONS.weight(_, what)
  errors.raise(
    "usage",
    what .. " cannot change a compiler's profile, which counts executions",
    "leave it out"
  )
end

---@type table<string, kperf.Writer>
return {
  bolt = { write = native.bolt, options = OPTIONS },
  llvm = { write = native.llvm, options = OPTIONS },
}
