-- What the specs of language runtimes share.
local kperf = require("kperf")
local support = require("support")
local tracing = require("support.tracing")

local M = {}

-- Makes a function that gives the number of the first line of the file that holds a text.
function M.line_finder(path)
  return function(text)
    local source = support.read(path)
    return select(2, source:sub(1, (assert(source:find(text, 1, true)))):gsub("\n", "")) + 1
  end
end

-- Skips the running test unless the kernel walks the source's stacks.
function M.need_walker(source)
  support.skip_unless(source:stats().unwinder == "kernel", "walking needs Linux 6.1")
end

-- Samples, with stacks that the kernel walked, until the target ends.
function M.collect(options)
  options.stack = true
  local source = kperf.sample(options)
  local samples = source:collect()
  M.need_walker(source)
  return samples
end

-- A row's functions, outermost first, with ";" between them. The kernel's are left empty.
function M.user_funcs(row)
  local names = {}
  for _, frame in ipairs(row.stack:frames()) do
    table.insert(names, 1, not frame.kernel and frame.func or "")
  end
  return table.concat(names, ";")
end

-- Profiles two runs of a native program with this name, which passes for a runtime by what `exports`
-- defines. It must keep its native frames. Gives the warnings.
function M.profile_impostor(name, exports)
  tracing.need_bpf()
  support.need("cc")
  local program = support.scratch() .. "/" .. name
  local source = exports .. "\nint main(void) { for (volatile int i = 0; i < 200000000; i++); }"
  support.output({ "cc", "-rdynamic", "-o", program, support.write(program .. ".c", source) })
  local result = support.kperf({ "profile", "--", "sh", "-c", '"$0"; "$0"', program })
  assert(result.stdout:find("\nmain +" .. name), result.stdout .. result.stderr)
  return result.stderr
end

return M
