-- Profiles on request, the server's bounds, and the tool.
local kperf = require("kperf")
local serving = require("support.serving")
local storage = require("support.storage")
local support = require("support")

local PROFILE = "/debug/pprof/profile"

local function open_descriptors()
  return #support.list("/proc/self/fd")
end

describe("a server", function()
  local busy

  lazy_setup(function()
    busy = kperf.launch({ "nice", support.workload("shares"), "600000", stdout = false }):start()
  end)

  lazy_teardown(function()
    busy:close()
  end)

  it("gives `go tool pprof` a profile of the time that it asks for", function()
    local server = serving.serve({ target = busy, profile = { hz = 999 } })
    local text = storage.pprof(server.url .. PROFILE .. "?seconds=1", "-top", "-cum")
    assert.matches("File: shares\n.*Type: cpu\n.*Duration: 1[.%d]*s, .* sixty\n", text)
  end)

  it("listens on the loopback address alone", function()
    local server = serving.serve({ target = busy })
    assert.equal("http://127.0.0.1:" .. server.port, server.url)
    local listening = (" (%%x+):%04X 00000000:0000 0A "):format(server.port)
    assert.equal("0100007F", support.read("/proc/net/tcp"):match(listening))
    server:close()
    server:wait()
    local client = serving.connect(server, "")
    client:close()
    assert.equal("ECONNREFUSED", client.problem)
  end)

  it("refuses wrong requests, and goes on", function()
    local server = serving.serve({ target = busy, max_duration = "2s" })
    for request, status in pairs({
      [serving.request("/")] = 200,
      [serving.request("/metrics?x=1")] = 200,
      [serving.request("/debug/pprof/heap")] = 404,
      [serving.request(PROFILE .. "?seconds=3")] = 400,
      [serving.request(PROFILE .. "?seconds=0")] = 400,
      [serving.request(PROFILE .. "?seconds=-1")] = 400,
      [serving.request(PROFILE .. "?seconds=nan")] = 400,
      [serving.request(PROFILE .. "?seconds=os.exit()")] = 400,
      [serving.request(PROFILE .. "?event=nothing&seconds=0.01")] = 200,
      [serving.request("/" .. ("a"):rep(100000))] = 431,
      ["POST /metrics HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"] = 405,
      ["\0\1\2\r\n\r\n"] = 400,
    }) do
      assert.equal(status, (serving.connect(server, request):response()), request:sub(1, 50))
    end
  end)

  it("bounds profiles at one time, and gives up one whose client has left", function()
    local server = serving.serve({ target = busy, max_profiles = 1 })
    local function status()
      return (serving.get(server, PROFILE .. "?seconds=0.01"))
    end
    assert.equal(200, status())
    local long = serving.connect(server, serving.request(PROFILE .. "?seconds=60"))
    assert.equal(200, (serving.get(server, "/metrics")))
    assert.equal(429, status())
    long:close()
    local began = kperf.now()
    support.wait_until(function()
      return status() == 200
    end, "room for a profile")
    assert.truthy(kperf.now() - began < kperf.ns("50s"))
  end)

  it("answers while other clients are silent, and holds few of them", function()
    local server, silent = serving.serve({ target = busy }), {}
    local before = open_descriptors()
    for i = 1, 200 do
      silent[i] = serving.connect(server, "GET /met")
    end
    assert.equal(200, (serving.get(server, "/metrics")))
    assert.truthy(open_descriptors() <= before + #silent + 65)
    local slow = table.remove(silent)
    slow.socket:write("rics HTTP/1.0\r\n\r\n")
    assert.equal(200, (slow:response()))
    for _, client in ipairs(silent) do
      client:close()
    end
    support.wait_until(function()
      return open_descriptors() <= before
    end, "the connections to close")
  end)

  it("answers while another client does not read", function()
    local listener = require("kperf.internal.serve.http").listen("127.0.0.1", 0, function(request)
      return { status = 200, body = ("x"):rep(request.path == "/large" and 2 ^ 25 or 1) }
    end)
    local deaf = serving.connect(listener.address, serving.request("/large"), true)
    assert.same({ 200, "x" }, { serving.get(listener.address, "/") })
    listener:close()
    deaf:close()
  end)
end)

describe("the tool serve", function()
  it("serves counters, a script's sources and profiles until it is stopped", function()
    local script = support.write(
      support.scratch() .. "/more.lua",
      'return { more = require("kperf").count({ events = { "minor-faults" } }) }'
    )
    local command = { support.binary, "serve", "--port", "0", "--per", "process", "--load", script }
    local tool = support.spawn(support.prefixed(command, { "--", support.workload("shares"), "600000" }))
    local server = { port = tonumber(tool:expect("serving http://127.0.0.1:(%d+)\n")) }
    tool:expect("ready")
    local values, text = serving.scrape(server)
    assert.truthy(values.kperf_more_minor_faults_total > 0)
    assert.matches('\nkperf_task_clock_seconds_total{pid="%d+",comm="shares"} [.%d]+', text)
    local status, body = serving.get(server, PROFILE .. "?seconds=0.05")
    assert.same({ 200, "\31\139" }, { status, body:sub(1, 2) })

    local waiting = serving.connect(server, serving.request(PROFILE))
    serving.scrape(server)
    tool:kill("TERM")
    waiting:response()
    assert.equal(0, tool:finish().status)
  end)

  it("serves only the rows that --only names", function()
    local command = { support.binary, "serve", "--port", "0", "--only", "comm=shar*", "--" }
    local job = { "sh", "-c", '"$0" 600000; exit', support.workload("shares") }
    local tool = support.spawn(support.prefixed(command, job))
    local server = { port = tonumber(tool:expect("serving http://127.0.0.1:(%d+)\n")) }
    tool:expect("ready")
    -- Without BPF, a later process has rows from the read after the one that found it.
    local text = support.wait_until(function()
      local _, body = serving.scrape(server)
      return body:find('comm="shares"', 1, true) and body
    end, "the child's series")
    tool:close()
    assert.not_matches('comm="sh"', text, 1, true)
  end)

  it("warns, once, of a value of --only that no row has", function()
    local function warnings(only)
      local job = { "--", support.workload("shares"), 20 }
      local result = support.kperf(support.prefixed({ "serve", "--port", 0, "--only", only }, job))
      assert.equal(0, result.status, result.stderr)
      return select(2, result.stderr:gsub("matched no row", ""))
    end
    assert.same({ 1, 0 }, { warnings("comm=sahres"), warnings("comm=shares") })
  end)
end)
