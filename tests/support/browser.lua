-- A headless Chromium, driven through its DevTools pipe with real keys and clicks.
local cjson = require("cjson")
local support = require("support")
local uv = require("luv")

local Browser = setmetatable({}, require("support.page"))
Browser.__index = Browser

local FLAGS = {
  "--headless",
  "--no-sandbox",
  "--disable-gpu",
  "--disable-background-networking",
  "--disable-component-update",
  "--no-first-run",
  "--host-resolver-rules=MAP * ~NOTFOUND",
  "--remote-debugging-pipe",
}
local KEY_CODES = { Tab = 9, Enter = 13, Escape = 27 }

local HELPERS = support.read(support.root .. "/tests/support/page.js")

function Browser:receive(message)
  if message.id then
    self.replies[message.id] = message
  elseif message.method == "Runtime.exceptionThrown" then
    local details = message.params.exceptionDetails
    table.insert(self.problems, details.exception and details.exception.description or details.text)
  elseif message.method == "Log.entryAdded" and message.params.entry.level == "error" then
    table.insert(self.problems, message.params.entry.text)
  elseif message.method == "Page.loadEventFired" then
    self.loaded = true
  end
end

function Browser:call(method, params)
  self.sent = self.sent + 1
  local id = self.sent
  self.commands:write(
    cjson.encode({ id = id, method = method, params = params, sessionId = self.session }) .. "\0"
  )
  local reply = support.wait_until(function()
    return self.replies[id] or assert(not self.exited, "Chromium has exited") and nil
  end, method)
  self.replies[id] = nil
  return reply.result or error(method .. ": " .. cjson.encode(reply.error))
end

-- Runs the body of an async function in the page, and gives what it returns. An error in the page,
-- or anything that its content policy refused, fails the test.
function Browser:run(body)
  local expression = ("(async () => { %s %s })()"):format(HELPERS, body)
  local outcome =
    self:call("Runtime.evaluate", { expression = expression, awaitPromise = true, returnByValue = true })
  assert(not outcome.exceptionDetails, outcome.result.description)
  assert(#self.problems == 0, table.concat(self.problems, "\n"))
  return outcome.result.value
end

-- Opens a report, and gives the milliseconds until it was drawn. `state` goes after its "#".
function Browser:open(path, options)
  options = options or {}
  self.problems, self.loaded = {}, false
  local size =
    { width = options.width or 1280, height = options.height or 900, deviceScaleFactor = 1, mobile = false }
  self:call("Emulation.setDeviceMetricsOverride", size)
  local scheme = { name = "prefers-color-scheme", value = options.dark and "dark" or "light" }
  self:call("Emulation.setEmulatedMedia", { features = { scheme } })
  -- Going to another "#" of the same file would load nothing.
  self.opened = (self.opened or 0) + 1
  self:call("Page.navigate", { url = ("file://%s?%d#%s"):format(path, self.opened, options.state or "") })
  support.wait_until(function()
    return self.loaded
  end, "the page")
  return self:get("drawn()")
end

-- Presses keys by name, such as "ArrowDown" or "/".
function Browser:press(...)
  for _, key in ipairs({ ... }) do
    local text = key == "Enter" and "\r" or #key == 1 and key or nil
    local code = KEY_CODES[key]
    self:call(
      "Input.dispatchKeyEvent",
      { type = "keyDown", key = key, text = text, windowsVirtualKeyCode = code }
    )
    self:call("Input.dispatchKeyEvent", { type = "keyUp", key = key, windowsVirtualKeyCode = code })
  end
end

function Browser:type(text)
  self:call("Input.insertText", { text = text })
end

-- Drags across an element, between two shares of its width, `y` pixels below its top.
function Browser:drag(selector, from, to, y)
  local box = self:run(([[
    const element = document.querySelector(%q);
    element.scrollIntoView({ block: "center" });
    await frame();
    return element.getBoundingClientRect().toJSON();]]):format(selector))
  for _, step in ipairs({
    { "mouseMoved", from },
    { "mousePressed", from },
    { "mouseMoved", to },
    { "mouseReleased", to },
  }) do
    local x = box.left + step[2] * box.width
    self:call(
      "Input.dispatchMouseEvent",
      { type = step[1], x = x, y = box.top + (y or box.height / 2), button = "left", clickCount = 1 }
    )
  end
end

function Browser:close()
  self.session = nil
  self.commands:write(cjson.encode({ id = 0, method = "Browser.close" }) .. "\0")
  support.wait_until(function()
    return self.exited
  end, "Chromium's exit")
  for _, handle in ipairs({ self.commands, self.answers, self.process }) do
    handle:close()
  end
end

local M = {}

function M.start()
  local self = setmetatable({ sent = 0, replies = {}, problems = {} }, Browser)
  self.commands, self.answers = uv.new_pipe(), uv.new_pipe()
  local options = {
    args = { "--user-data-dir=" .. support.scratch(), unpack(FLAGS) },
    stdio = { nil, nil, nil, self.commands, self.answers },
  }
  self.process = assert(uv.spawn("chromium", options, function()
    self.exited = true
  end))
  local pending = ""
  self.answers:read_start(function(_, bytes)
    pending = pending .. (bytes or "")
    for _ in (bytes or ""):gmatch("%z") do
      local stop = pending:find("\0", 1, true)
      self:receive(cjson.decode(pending:sub(1, stop - 1)))
      pending = pending:sub(stop + 1)
    end
  end)
  local target = self:call("Target.createTarget", { url = "about:blank" })
  self.session = self:call("Target.attachToTarget", { targetId = target.targetId, flatten = true }).sessionId
  for _, domain in ipairs({ "Page", "Runtime", "Log" }) do
    self:call(domain .. ".enable")
  end
  self:call("Emulation.setFocusEmulationEnabled", { enabled = true })
  return self
end

return M
