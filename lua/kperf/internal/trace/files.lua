--- A row for each call that opens, closes, reads, writes or syncs a file, with the file's path.
local calls = require("kperf.internal.trace.calls")
local tracer = require("kperf.internal.trace.tracer")

local M = {}

-- enum type of bpf/files.bpf.c
local TYPES = { "open", "close", "read", "write", "sync" }
local OPEN, CLOSE, READ, WRITE, SYNC = 1, 2, 3, 4, 5

--- Each call's type, and which of its arguments are the descriptor and the path.
---@type table<string, integer[]>
local CALLS = {
  open = { OPEN, 0, 1 },
  creat = { OPEN, 0, 1 },
  openat = { OPEN, 1, 2 },
  openat2 = { OPEN, 1, 2 },
  open_by_handle_at = { OPEN },
  close = { CLOSE, 1 },
  close_range = { CLOSE },
  read = { READ, 1 },
  readv = { READ, 1 },
  pread64 = { READ, 1 },
  preadv = { READ, 1 },
  preadv2 = { READ, 1 },
  write = { WRITE, 1 },
  writev = { WRITE, 1 },
  pwrite64 = { WRITE, 1 },
  pwritev = { WRITE, 1 },
  pwritev2 = { WRITE, 1 },
  sendfile = { WRITE, 1 },
  splice = { WRITE, 3 },
  copy_file_range = { WRITE, 3 },
  fsync = { SYNC, 1 },
  fdatasync = { SYNC, 1 },
  sync_file_range = { SYNC, 1 },
  syncfs = { SYNC, 1 },
  sync = { SYNC },
  msync = { SYNC },
}

---@param index integer
---@return integer[]
local function by_number(index)
  return calls.tabulate(function(name)
    return CALLS[name] and CALLS[name][index]
  end)
end

---@return kperf.Tracer
local function describe()
  return {
    object = "files",
    noun = "calls",
    columns = calls.with_outcome({
      { name = "type", type = "name", names = TYPES },
      { name = "syscall", type = "name", names = calls.names },
      { name = "fd", type = "signed" },
      { name = "path", type = "path" },
      { name = "size", type = "signed", unit = "bytes" },
    }, 4),
    settings = { types = by_number(1), fd_arguments = by_number(2), name_arguments = by_number(3) },
    tells_lives = true,
    why_missed = calls.WHY_MISSED,
  }
end

---@type fun(options?: kperf.TraceOptions): kperf.Source
M.open = tracer.register("files", { describe = describe })

return M
