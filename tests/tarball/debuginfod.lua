-- kperf-lua debuginfod.lua DEBUG_FILE COMMAND...: serves that file on loopback, for any build id, to
-- COMMAND. The network is expected to be a new one, whose loopback is down.
local ffi = require("ffi")
local kperf = require("kperf")
local uv = require("luv")

ffi.cdef([[
  int socket(int, int, int);
  int ioctl(int, unsigned long, ...);
  struct ifreq { char name[16]; short flags; char rest[22]; };
]])
local AF_INET, SOCK_DGRAM, SIOCSIFFLAGS, IFF_UP = 2, 2, 0x8914, 1
local request = ffi.new("struct ifreq", { name = "lo", flags = IFF_UP })
assert(ffi.C.ioctl(ffi.C.socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, request) == 0)

local content = assert(io.open(arg[1], "rb")):read("*a")
local server = assert(uv.new_tcp())
assert(server:bind("127.0.0.1", 0))
server:listen(8, function()
  local client = assert(uv.new_tcp())
  server:accept(client)
  client:read_start(function(_, bytes)
    if not bytes then
      client:close()
    elseif bytes:find("^GET /buildid/%x+/debuginfo ") then
      client:write(("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"):format(#content) .. content)
    else
      client:write("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    end
  end)
end)

local urls = "DEBUGINFOD_URLS=http://127.0.0.1:" .. server:getsockname().port
kperf.launch({ "env", urls, unpack(arg, 2) }):wait()
server:close()
