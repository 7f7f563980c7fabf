--- A server of GET requests, one to a connection. Each runs as a task, so none waits for another.
local Latch = require("kperf.internal.run.latch")
local clock = require("kperf.internal.run.clock")
local errors = require("kperf.errors")
local native = require("kperf.native.http")
local scheduler = require("kperf.internal.run.scheduler")
local uv = require("luv")

---@class kperf.Request
---@field method string
---@field path string
---@field query string without its question mark

---@class kperf.Response
---@field status integer
---@field body string
---@field type? string plain text by default

--- It may wait. `gone` is set when the client leaves or the server closes.
---@alias kperf.Responder fun(request: kperf.Request, gone: kperf.Latch): kperf.Response

---@class kperf.Connection
---@field socket any
---@field gone kperf.Latch
---@field working? boolean it waits for us, and not we for it

---@class kperf.Listener
---@field address { ip: string, port: integer }
---@field package socket any
---@field package connections kperf.Connection[] oldest first
local Listener = {}
Listener.__index = Listener

local M = {}

local MAX_REQUEST_BYTES = 8192
-- Closing with unread bytes would reset the connection, and take the answer with it.
local MAX_IGNORED_BYTES = 2 ^ 20
local MAX_CONNECTIONS = 64
local REQUEST_NS, RESPONSE_NS = 5e9, 30e9

local REASONS = {
  [200] = "OK",
  [400] = "Bad Request",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [408] = "Request Timeout",
  [429] = "Too Many Requests",
  [431] = "Request Header Fields Too Large",
  [500] = "Internal Server Error",
  [503] = "Service Unavailable",
}

-- With X-Go-Pprof, pprof shows the text of a refusal.
local HEAD = "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n"
  .. "Allow: GET\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Go-Pprof: 1\r\n\r\n"

---@param listener kperf.Listener
---@param connection kperf.Connection
local function drop(listener, connection)
  for i, each in ipairs(listener.connections) do
    if each == connection then
      table.remove(listener.connections, i)
      connection.socket:close()
      connection.gone:set()
      return
    end
  end
end

---@param bytes string all that have come so far
---@return kperf.Request|false|nil request false if it is no HTTP; nil if more must come
local function parse(bytes)
  local method, target = native.parse(bytes)
  if not method then
    return method
  end
  -- A proxy sends the absolute form (RFC 9112, 3.2.2).
  local path, query = target:gsub("^%a+://[^/?#]*", ""):match("^([^?#]*)%??([^#]*)")
  return { method = method, path = path, query = query }
end

--- Waits for a request's head, and from then on discards what the client sends.
---@param listener kperf.Listener
---@param connection kperf.Connection
---@return kperf.Request? request
---@return kperf.Response? refusal
local function receive(listener, connection)
  local arrived, bytes, size = Latch.new(), "", 0
  local request
  connection.socket:read_start(function(_, chunk)
    size = size + #(chunk or "")
    if size > MAX_IGNORED_BYTES then
      drop(listener, connection)
    elseif not chunk then
      connection.gone:set()
    elseif not arrived.is_set then
      bytes = (bytes .. chunk):sub(1, MAX_REQUEST_BYTES)
      request = parse(bytes)
      if request ~= nil or #bytes == MAX_REQUEST_BYTES then
        arrived:set()
      end
    end
  end)
  scheduler.wait({ arrived, connection.gone }, clock.now() + REQUEST_NS)
  if not arrived.is_set then
    arrived:set()
    return nil, { status = 408, body = "no whole request came in time\n" }
  elseif request == nil then
    return nil, { status = 431, body = ("a request may have %d bytes\n"):format(MAX_REQUEST_BYTES) }
  elseif not request then
    return nil, { status = 400, body = "that is no HTTP request\n" }
  elseif request.method ~= "GET" then
    return nil, { status = 405, body = "only GET is served\n" }
  end
  return request
end

---@param connection kperf.Connection
---@param response kperf.Response
local function send(connection, response)
  local kind, deadline = response.type or "text/plain; charset=utf-8", clock.now() + RESPONSE_NS
  local head = HEAD:format(response.status, REASONS[response.status], kind, #response.body)
  local sent = Latch.new()
  local function note_sent()
    sent:set()
  end
  if connection.socket:write({ head, response.body }) and connection.socket:shutdown(note_sent) then
    scheduler.wait({ sent }, deadline)
    scheduler.wait({ connection.gone }, math.min(deadline, clock.now() + REQUEST_NS))
  end
end

---@param listener kperf.Listener
---@param connection kperf.Connection
---@param respond kperf.Responder
local function converse(listener, connection, respond)
  local request, response = receive(listener, connection)
  if request and not connection.socket:is_closing() then
    connection.working = true
    response = respond(request, connection.gone)
    connection.working = false
  end
  if response and not connection.socket:is_closing() then
    send(connection, response)
  end
  drop(listener, connection)
end

--- At the limit, the client that has kept us waiting longest makes room.
---@param listener kperf.Listener
---@param respond kperf.Responder
local function accept(listener, respond)
  local connection = { socket = uv.new_tcp(), gone = Latch.new() }
  table.insert(listener.connections, connection)
  if not listener.socket:accept(connection.socket) then
    drop(listener, connection)
    return
  end
  scheduler.start(scheduler.new(converse), listener, connection, respond)
  for _, oldest in ipairs(#listener.connections > MAX_CONNECTIONS and listener.connections or {}) do
    if not oldest.working then
      drop(listener, oldest)
      return
    end
  end
end

function Listener:close()
  if not self.socket:is_closing() then
    self.socket:close()
  end
  while self.connections[1] do
    drop(self, self.connections[1])
  end
end

---@type table<string, { [1]: kperf.ErrorCode, [2]: string }>
local REFUSALS = {
  EADDRINUSE = { "system", "choose another port, or 0 for any free one" },
  EACCES = { "permission", "choose a port from 1024 up" },
  EADDRNOTAVAIL = { "usage", "give one of this machine's addresses" },
}

---@param ip string
---@param port integer 0 for any
---@param respond kperf.Responder
---@return kperf.Listener
function M.listen(ip, port, respond)
  local listener = setmetatable({ socket = uv.new_tcp(), connections = {} }, Listener)
  local is_address, ok, problem, code = pcall(listener.socket.bind, listener.socket, ip, port)
  if is_address and ok then
    ok, problem, code = listener.socket:listen(MAX_CONNECTIONS * 4, function(failure)
      return failure or accept(listener, respond)
    end)
  end
  if not is_address or not ok then
    listener:close()
    local refusal = is_address and REFUSALS[code]
      or { "usage", 'give an IP address, such as "127.0.0.1" or "::1"' }
    local cause = is_address and problem:gsub("^%u+: ", "") or "that is no IP address"
    errors.raise(refusal[1], ("cannot listen on %s port %d: %s"):format(ip, port, cause), refusal[2])
  end
  listener.address = listener.socket:getsockname()
  return listener
end

return M
