-- What the specs of perf.data share: perf as a recorder and a reader, and files made byte by byte.
local ffi = require("ffi")
local kperf = require("kperf")
local support = require("support")

local M = {}

-- Runs perf with a home, and so a build-id cache, of its own.
function M.perf(arguments, home)
  support.need("perf")
  return support.output(
    support.prefixed({ "env", "HOME=" .. (home or support.scratch()), "perf" }, arguments)
  )
end

-- Has perf record a command, and gives the path of the result.
function M.record(options, command, home)
  local path = support.scratch() .. "/perf.data"
  local arguments = support.prefixed({ "record", "--no-bpf-event", "-o", path }, options)
  table.insert(arguments, "--")
  M.perf(support.prefixed(arguments, command), home)
  return path
end

-- The samples of a file, and its info.
function M.load(path, options, open_options)
  local recording = kperf.open(path, open_options)
  options = options or {}
  options.target = recording
  local rows, info = kperf.sample(options):collect(), recording:info()
  recording:close()
  return rows, info
end

-- The lines of `perf script -F fields`, trimmed, with single spaces.
function M.script(path, fields, ...)
  local lines = {}
  for line in M.perf({ "script", "-i", path, "-F", fields, ... }):gmatch("[^\n]+") do
    table.insert(lines, (line:gsub("%s+", " "):match("^ ?(.-) ?$")))
  end
  return lines
end

-- Each row as text, for comparing: its values in `columns`, and a stack's frames.
function M.texts(rows, columns)
  local texts = {}
  for row in rows:rows() do
    local parts = {}
    for i, name in ipairs(columns) do
      local value = row[name]
      if value and (name == "stack" or name == "branches") then
        local frames = {}
        for j, frame in ipairs(value:frames()) do
          frames[j] = frame.func
        end
        value = table.concat(frames, ";")
      end
      parts[i] = type(value) == "number" and ("%.17g"):format(value) or tostring(value)
    end
    table.insert(texts, table.concat(parts, " "))
  end
  return texts
end

local function packer(ctype)
  return function(...)
    local count = select("#", ...)
    return ffi.string(ffi.new(ctype .. "[?]", count, { ... }), count * ffi.sizeof(ctype))
  end
end

local u16, u32, u64 = packer("uint16_t"), packer("uint32_t"), packer("int64_t")
M.u16, M.u32, M.u64 = u16, u32, u64

local function padded(text)
  return text .. ("\0"):rep(8 - #text % 8)
end

M.BITS = {
  ip = 1,
  tid = 2,
  time = 4,
  addr = 8,
  read = 16,
  chain = 32,
  id = 64,
  cpu = 128,
  period = 256,
  branches = 2 ^ 11,
  weight = 2 ^ 14,
  source = 2 ^ 15,
  identifier = 2 ^ 16,
  transaction = 2 ^ 17,
  interrupted = 2 ^ 18,
  physical = 2 ^ 19,
  cgroup = 2 ^ 21,
  data_page = 2 ^ 22,
  code_page = 2 ^ 23,
}
M.KERNEL, M.USER = 1, 2
M.CONTEXT = { kernel = -128, user = -512, deferred = -640 }

-- A perf_event_attr. `fields` are names of BITS, by default "ip tid time".
function M.attr(event)
  local sample_type, size = 0, event.size or 112
  for name in (event.fields or "ip tid time"):gmatch("%S+") do
    sample_type = sample_type + M.BITS[name]
  end
  local sample_id_all = 2 ^ 18
  local start = u32(event.type or 0, size)
    .. u64(event.config or 0, event.period or 1000, sample_type, event.read_format or 0, sample_id_all)
    .. u64(0, 0, 0, event.branch_type or 0, 0, 0, event.interrupted or 0)
  return (start .. ("\0"):rep(size)):sub(1, size)
end

function M.raw(type, misc, body)
  return u32(type) .. u16(misc, #body + 8) .. body
end

-- These three are for an event of "ip tid time"; `rest` has a sample's further fields.
function M.sample(time, ip, rest, mode)
  return M.raw(9, mode or M.USER, u64(ip) .. u32(7, 7) .. u64(time) .. (rest or ""))
end

function M.comm(time, name)
  return M.raw(3, 0, u32(7, 7) .. padded(name) .. u32(7, 7) .. u64(time))
end

function M.mmap(time, start, size, offset, path, mode)
  local body = u32(7, 7) .. u64(start, size, offset) .. padded(path) .. u32(7, 7) .. u64(time)
  return M.raw(1, mode or M.USER, body)
end

M.ROUND = M.raw(68, 0, "")

function M.text(text)
  return u32(#padded(text)) .. padded(text)
end

-- The bytes of a file with those events (each with an `id`), records, and sections by number.
function M.file(events, records, sections)
  local data, ids, entries = table.concat(records), {}, {}
  for i, event in ipairs(events) do
    ids[i] = u64(event.id or i)
    entries[i] = M.attr(event) .. u64(96 + 8 * i, 8)
  end
  local attrs, start = table.concat(entries), 104 + 8 * #events
  local bits, present = { 0, 0, 0, 0, 0, 0, 0, 0 }, {}
  for number = 0, 255 do
    if sections and sections[number] then
      bits[math.floor(number / 32) + 1] = bits[math.floor(number / 32) + 1] + 2 ^ (number % 32)
      table.insert(present, sections[number])
    end
  end
  local index, offset = "", start + #attrs + #data + 16 * #present
  for _, section in ipairs(present) do
    index, offset = index .. u64(offset, #section), offset + #section
  end
  local header = "PERFILE2" .. u64(104, #entries[1], start, #attrs, start + #attrs, #data, 0, 0)
  return header .. u32(unpack(bits)) .. table.concat(ids) .. attrs .. data .. index .. table.concat(present)
end

-- The same in pipe form.
function M.pipe(events, records)
  local parts = { "PERFILE2" .. u64(16) }
  for i, event in ipairs(events) do
    table.insert(parts, M.raw(64, 0, M.attr(event) .. u64(event.id or i)))
  end
  return table.concat(parts) .. table.concat(records)
end

function M.saved(bytes)
  return support.write(support.scratch() .. "/made.data", bytes)
end

return M
