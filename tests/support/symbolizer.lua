-- llvm-symbolizer and llvm-nm as independent readers of a binary.
local support = require("support")

local M = {}

-- The functions with a size in a file's full symbol table: a list of { start, size, name }.
function M.functions(path)
  local functions = {}
  local listing = support.output({ "llvm-nm", "--defined-only", "--print-size", path })
  for start, size, name in listing:gmatch("(%x+) (%x+) [tTWi] ([^\n@]+)") do
    if tonumber(size, 16) > 0 then
      table.insert(functions, { start = tonumber(start, 16), size = tonumber(size, 16), name = name })
    end
  end
  return functions
end

-- Writes one address a line, and returns the file's path.
function M.address_file(addresses)
  local lines = {}
  for index, address in ipairs(addresses) do
    lines[index] = ("0x%x\n"):format(address)
  end
  return support.write(support.scratch() .. "/addresses", table.concat(lines))
end

-- For each address, its frames as { func, file, line }, with mangled names less their versions.
function M.frames(path, addresses)
  local command = { "llvm-symbolizer", "--no-demangle", "--obj=" .. path, stdin = M.address_file(addresses) }
  local all = {}
  for block in support.output(command):gmatch("(.-\n)\n") do
    local frames = {}
    for func, file, line in block:gmatch("([^\n]*)\n([^\n]*):(%d+):%d+\n") do
      table.insert(frames, {
        func = func ~= "??" and func:match("^[^@]*") or nil,
        file = file ~= "??" and file or nil,
        line = line ~= "0" and tonumber(line) or nil,
      })
    end
    table.insert(all, frames)
  end
  assert(#all == #addresses, "llvm-symbolizer skipped some addresses")
  return all
end

-- LLVM 14 writes a relative compilation directory twice in DWARF 5.
local function same_file(ours, theirs)
  return ours == theirs or ours and theirs and ours:sub(1, 1) ~= "/" and theirs:sub(-#ours - 1) == "/" .. ours
end

-- Gives a test of whether our frames equal LLVM's. Each may call the outermost function by another
-- of its `functions` aliases, and LLVM drops an ending like ".part.0" where it goes by DWARF.
function M.comparer(functions)
  local starts = {}
  for _, func in ipairs(functions) do
    for _, name in ipairs({ func.name, func.name:match("^([^.]+)%.") }) do
      starts[name] = starts[name] or {}
      starts[name][func.start] = true
    end
  end
  local function are_aliases(ours, theirs)
    for start in pairs(starts[ours] or {}) do
      if (starts[theirs] or {})[start] then
        return true
      end
    end
  end
  return function(ours, theirs)
    for index = 1, math.max(#ours, #theirs) do
      local a, b = ours[index], theirs[index]
      if not (a and b and a.line == b.line and same_file(a.file, b.file)) then
        return false
      elseif a.func ~= b.func and not (index == #ours and are_aliases(a.func, b.func)) then
        return false
      end
    end
    return true
  end
end

function M.describe(frames)
  local lines = {}
  for index, frame in ipairs(frames) do
    lines[index] = ("%s %s:%s"):format(frame.func, frame.file, frame.line)
  end
  return table.concat(lines, "\n")
end

return M
