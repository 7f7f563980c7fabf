--- IP addresses as probes hold them: 16 bytes, with IPv4 mapped into IPv6.
local errors = require("kperf.errors")
local ffi = require("ffi")

ffi.cdef([[
  int kp_inet_pton(int family, const char *text, void *bytes) __asm__("inet_pton");
  const char *kp_inet_ntop(int family, const void *bytes, char *text, uint32_t size) __asm__("inet_ntop");
]])

local M = { SIZE = 16 }

local AF_INET6, INET6_ADDRSTRLEN = 10, 46

---@param text string such as "10.0.0.1" or "::1"
---@return string bytes
function M.parse(text)
  local bytes = ffi.new("char[?]", M.SIZE)
  if
    text:find("%z")
    or ffi.C.kp_inet_pton(AF_INET6, text:find(":") and text or "::ffff:" .. text, bytes) ~= 1
  then
    errors.raise("usage", ('"%s" is no IP address'):format(text), 'write one such as "10.0.0.1" or "::1"')
  end
  return ffi.string(bytes, M.SIZE)
end

---@param bytes string 4 or 16
---@return string
function M.format(bytes)
  local text = ffi.new("char[?]", INET6_ADDRSTRLEN)
  ffi.C.kp_inet_ntop(
    AF_INET6,
    #bytes == 4 and ("\0"):rep(10) .. "\255\255" .. bytes or bytes,
    text,
    INET6_ADDRSTRLEN
  )
  return (ffi.string(text):gsub("^::ffff:(%d+%.)", "%1"))
end

return M
