-- Clients for the specs of kperf.serve. They connect only to a port of this machine's loopback.
local kperf = require("kperf")
local support = require("support")
local uv = require("luv")

local M = {}

local Client = {}
Client.__index = Client

-- Connects and sends `bytes`. With `deaf`, it reads nothing.
function M.connect(server, bytes, deaf)
  local client = setmetatable({ socket = uv.new_tcp(), received = {} }, Client)
  local function on_connect(problem)
    client.problem = problem
    if problem then
      client.ended = true
      return
    end
    client.socket:write(bytes)
    client.connected = true
    if not deaf then
      client.socket:read_start(function(_, chunk)
        table.insert(client.received, chunk)
        client.ended = not chunk
      end)
    end
  end
  assert(client.socket:connect("127.0.0.1", server.port, on_connect))
  support.wait_until(function()
    return client.connected or client.ended
  end, "the connection")
  return client
end

-- Waits for the server to end the connection, and gives the status and the body.
function Client:response()
  support.wait_until(function()
    return self.ended
  end, "the response")
  self:close()
  local status, body = table.concat(self.received):match("^HTTP/1.1 (%d+) .-\r\n\r\n(.*)$")
  return tonumber(status), body
end

function Client:close()
  self.socket:close()
end

function M.request(path)
  return ("GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n"):format(path)
end

function M.get(server, path)
  return M.connect(server, M.request(path)):response()
end

-- The values at /metrics by name and labels, and the whole text.
function M.scrape(server)
  local status, text = M.get(server, "/metrics")
  assert(status == 200, text)
  local values = {}
  for series, value in ("\n" .. text):gmatch("\n([^#\n][^\n]*) ([^ \n]+)") do
    assert(not values[series], series .. " is there twice")
    values[series] = tonumber(value)
  end
  return values, text
end

-- A server on a free port, which closes with the test.
function M.serve(options)
  options.port = 0
  local server = kperf.serve(options)
  getfenv(2).finally(function()
    server:close()
  end)
  return server
end

-- The path of a program in Debian's prometheus package.
function M.prometheus(program)
  return require("support.storage").fetched("prometheus", "apt-get") .. "/usr/bin/" .. program
end

return M
