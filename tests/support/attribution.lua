-- Checks `data_field` against gcc, whose -fverbose-asm writes beside each instruction the expression that it
-- accesses. That comes from the compiler's own trees, and not from the DWARF that we read.
local binaries = require("support.binaries")
local files = require("support.spe_files")
local support = require("support")

local M = {}

local HEAP = 0x7000000000

-- The records that map a program at its own addresses, and the name of its machine.
function M.mappings(path, tid)
  local records = {}
  for offset, start, size, flags in
    support.output({ "readelf", "-lW", path }):gmatch("LOAD +(%S+) (%S+) %S+ %S+ (%S+) (...)")
  do
    local within, misc = start % 4096, flags:find("E") and 2 or 0x2002
    table.insert(
      records,
      files.mmap({ tid = tid }, misc, start - within, size + within, path, offset - within)
    )
  end
  local is_arm = support.read(path):byte(19) == 183
  return table.concat(records), is_arm and "aarch64" or "x86_64"
end

-- The field that an instruction's comment ends its access with, as "next" of "p_3(D)->next".
-- The comment names the operands in their order.
local function field_in(line)
  local code, comment = line:match("^\t(%l[^#]*%([^#]*)\t#(.*)")
  if not code then
    code, comment = line:match("^\t(%l.*%[.*)\t//(.*)")
  end
  if not code or code:find("^lea") or code:find("^%a%ap\t") or code:find("%%rip") then
    return nil
  end
  comment = comment:gsub("%b[]", "")
  local operand = code:find("[%])]$") and comment:match("[^,]*$")
    or code:find("^%S+\t[^,]*%(") and comment:match("^[^,]*")
  local access = operand
    and not operand:find("&")
    and (operand:match("%->[%w_.]+$") or operand:match("MEM%.[%w_.]+$"))
  return access and not access:find("%.%d+$") and access:match("[%a_][%w_]*$") or nil
end

-- Links `assembly` with the command `link`, and compares each access to a field.
-- Gives the counts `right`, `wrong` and `unknown`, the `mistakes` and `misses`, and the `reasons` for those unknown.
function M.compare(assembly, link)
  local lines, fields, texts = {}, {}, {}
  for line in io.lines(assembly) do
    local field = field_in(line)
    if field then
      fields[#fields + 1], texts[#texts + 1] = field, line
      table.insert(lines, ("access_%d:"):format(#fields))
    end
    table.insert(lines, line)
  end
  local directory = binaries.directory({ ["marked.s"] = table.concat(lines, "\n") .. "\n" })
  binaries.shell(directory, link .. " marked.s -o marked")
  local packets, order = {}, {}
  for address, number in support.output({ "nm", directory .. "/marked" }):gmatch("(%x+) t access_(%d+)") do
    table.insert(order, tonumber(number))
    -- One of these has the alignment that the field must have.
    for low = 0, 7 do
      local pc = tonumber(address, 16)
      table.insert(packets, files.record({ pc = pc, addr = HEAP + low, tid = 1, ticks = #packets + 1 }))
    end
  end
  local mappings, machine = M.mappings(directory .. "/marked", 1)
  local records = { files.comm({ tid = 1 }, "marked"), mappings, files.data({}, table.concat(packets)) }
  local rows = files.load(records, { machine = machine })
  local result = { right = 0, wrong = 0, unknown = 0, mistakes = {}, misses = {}, reasons = {} }
  for nth, number in ipairs(order) do
    local found
    for row = 8 * nth - 7, 8 * nth do
      found = found or rows[row].data_type and (rows[row].data_field or rows[row].data_type)
    end
    local verdict = not found and "unknown"
      or found:find("[.|]" .. fields[number] .. "%f[^%w_]") and "right"
      or "wrong"
    -- A union's name stands for all of its members.
    local is_union = rows[8 * nth].data_type == "union " .. (found or "")
    if
      verdict == "wrong" and (is_union or texts[number]:find("[>.]" .. found:match("[%w_]*$") .. "[.[]"))
    then
      verdict = "right"
    end
    result[verdict] = result[verdict] + 1
    if verdict == "wrong" then
      table.insert(result.mistakes, found .. texts[number])
    elseif verdict == "unknown" then
      table.insert(result.misses, texts[number])
      local reason = rows[8 * nth].data_untyped
      result.reasons[reason] = (result.reasons[reason] or 0) + 1
    end
  end
  return result
end

return M
