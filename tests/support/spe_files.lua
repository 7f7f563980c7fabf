-- SPE packets, and files of them, made byte by byte.
local kperf = require("kperf")
local perfdata = require("support.perfdata")
local support = require("support")

local u16, u32, u64 = perfdata.u16, perfdata.u32, perfdata.u64

local M = {}

M.PMU = 8
M.N1 = 0x410fd0c0

-- An address or counter packet, with an extended header for an index above 7.
local function indexed(header, index)
  local extension = index > 7 and string.char(0x20 + math.floor(index / 8)) or ""
  return extension .. string.char(header + index % 8)
end

function M.address(index, address, top_byte)
  return indexed(0xb0, index) .. u64(address):sub(1, 7) .. string.char(top_byte or 0)
end

function M.counter(index, value)
  return indexed(0x98, index) .. u16(value)
end

-- A record of { pc, el, op (class * 256 + payload), addr, latency, events, source, tid, ticks }.
-- `more` is further packets.
function M.record(fields)
  local op = fields.op or 0x100
  return table.concat({
    M.address(0, fields.pc or 0x1000, 0x80 + 32 * (fields.el or 0)),
    fields.tid and "\100" .. u32(fields.tid) or "",
    string.char(0x48 + math.floor(op / 256), op % 256),
    fields.events and "\114" .. u64(fields.events) or "",
    fields.latency and M.counter(0, fields.latency) or "",
    fields.addr and M.address(2, fields.addr) or "",
    fields.source and "\67" .. string.char(fields.source) or "",
    fields.more or "",
    fields.ticks and "\113" .. u64(fields.ticks) or "\1",
  })
end

-- The rows of a raw buffer.
function M.decode(bytes, options)
  return kperf.open(support.write(support.scratch() .. "/buffer.spe", bytes), options):table()
end

-- One of the kernel's records, from { pid, tid, time, cpu }.
function M.kernel_record(type, misc, body, stamp)
  local id = u32(stamp.pid or stamp.tid or 0, stamp.tid or 0) .. u64(stamp.time or 0, stamp.cpu or 0, 1)
  return perfdata.raw(type, misc, body .. id)
end

local function padded(text)
  return text .. ("\0"):rep(-#text % 8)
end

function M.comm(stamp, name)
  return M.kernel_record(3, 0, u32(stamp.pid or stamp.tid, stamp.tid) .. padded(name .. "\0"), stamp)
end

-- `misc` is 2 for code, and 0x2002 for data.
function M.mmap(stamp, misc, start, size, path, offset)
  local body = u32(stamp.pid or stamp.tid, stamp.tid) .. u64(start, size, offset or 0) .. padded(path .. "\0")
  return M.kernel_record(1, misc, body, stamp)
end

-- An AUXTRACE record of { cpu, index, tid, offset } with its data.
function M.data(buffer, bytes)
  local cpu = buffer.cpu or 0
  local body = u64(#padded(bytes), buffer.offset or 0, 0)
    .. u32(buffer.index or cpu, buffer.tid or -1, cpu, 0)
  return perfdata.raw(71, 0, body) .. padded(bytes)
end

-- The bytes of a perf.data with those records. `options` may have the `info` words as bytes, a
-- `clock` as the body of a TIME_CONV (a tick is a nanosecond unless told), a `cpuid` and a `machine`.
function M.file(records, options)
  options = options or {}
  local start = perfdata.raw(79, 0, options.clock or u64(0, 1, 0))
    .. perfdata.raw(70, 0, u32(4, 0) .. (options.info or u64(M.PMU, 0)))
  local sections = {
    [6] = perfdata.text(options.machine or "aarch64"),
    [9] = perfdata.text(("0x%016x"):format(options.cpuid or M.N1)),
  }
  local event = { type = M.PMU, config = 1, period = 1024, fields = "identifier ip tid time cpu" }
  return perfdata.file({ event }, { start, table.concat(records) }, sections)
end

function M.load(records, options)
  return kperf.open(perfdata.saved(M.file(records, options))):table("spe")
end

-- Each row's values in `columns`, as a line of text. Addresses are in hexadecimal.
function M.lines(rows, columns)
  local lines = {}
  for row in rows:rows() do
    local cells = {}
    for i, name in ipairs(columns) do
      local value = row[name]
      cells[i] = type(value) == "cdata" and kperf.hex(value)
        or type(value) == "number" and ("%.17g"):format(value)
        or value == nil and "-"
        or tostring(value)
    end
    table.insert(lines, table.concat(cells, " "))
  end
  return lines
end

-- The rows of a tab-separated file of test data, by its heading.
function M.expected(relative)
  local rows, names = {}, nil
  for line in io.lines(support.data(relative)) do
    local row, position = {}, 0
    for cell in (line .. "\t"):gmatch("([^\t]*)\t") do
      position = position + 1
      row[names and names[position] or position] = tonumber(cell) or cell
    end
    table.insert(rows, names and row or nil)
    names = names or row
  end
  return rows
end

return M
