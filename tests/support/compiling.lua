-- Probes that are compiled but attached to nothing, and run by BPF_PROG_TEST_RUN.
local compiler = require("kperf.internal.bpf.compiler")
local native = require("kperf.native.program")
local objects = require("kperf.internal.bpf.objects")
local support = require("support")
local targets = require("kperf.internal.target")

local M = {}

local target

-- Without a point, `e` has untyped arguments, which `run` gives.
function M.compile(fn, point)
  target = target or targets.new({ self = true })
  objects.compile_for(target)
  return compiler.compile(fn, { point = point or { kind = "rawtp", name = "rawtp:test" } })
end

function M.run(program, ...)
  native.run(program.fd, ...)
end

function M.need_bpf()
  support.skip_unless(support.is_root, "BPF needs root")
end

return M
