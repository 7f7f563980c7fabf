--- A terminal that is redrawn in place. What was drawn last stays when the host exits.
local default_target = require("kperf.internal.target.default")
local host = require("kperf.native.host")
local layout = require("kperf.internal.table.layout")
local run = require("kperf.internal.run")
local uv = require("luv")

---@class kperf.Screen
---@field has_color boolean
---@field package output table
---@field package keys? table
---@field package drawn boolean
local Screen = {}
Screen.__index = Screen

local M = {}

local HOME, CLEAR_LINE, CLEAR_BELOW = "\27[H", "\27[K", "\27[J"
local RAW_MODE, NORMAL_MODE = 1, 0
local DEFAULT_WIDTH, DEFAULT_HEIGHT = 80, 24

---@return integer width in cells
---@return integer height
function Screen:size()
  local width, height = self.output:get_winsize()
  if not width or width == 0 or height == 0 then
    return DEFAULT_WIDTH, DEFAULT_HEIGHT
  end
  -- Clearing the rest of a full line would take its last cell too.
  return math.max(width - 1, 10), height
end

---@param text string of whole lines, which fit
function Screen:draw(text)
  host.status(nil)
  -- Scrolling, unlike clearing, keeps what the terminal showed before.
  local start = self.drawn and HOME or ("\n"):rep((select(2, self:size()))) .. HOME
  io.stdout:write(start, (text:gsub("\n", CLEAR_LINE .. "\n")), CLEAR_BELOW)
  host.flush_output()
  self.drawn = true
end

function Screen:close()
  run.disown(self)
  if self.keys then
    self.keys:set_mode(NORMAL_MODE)
    self.keys:close()
  end
  self.output:close()
end

--- Takes the terminal. Unless a command was given, which may want the keyboard, `q` ends the run.
---@return kperf.Screen? screen nil if standard output is no terminal that can be redrawn
function M.open()
  if uv.guess_handle(1) ~= "tty" or os.getenv("TERM") == "dumb" then
    return nil
  end
  local screen = setmetatable({
    output = assert(uv.new_tty(1, false)),
    has_color = layout.for_terminal({}).color,
    drawn = false,
  }, Screen)
  run.own(screen)
  if not default_target.command and uv.guess_handle(0) == "tty" then
    screen.keys = assert(uv.new_tty(0, true))
    screen.keys:set_mode(RAW_MODE)
    screen.keys:read_start(function(_, typed)
      -- In raw mode Ctrl-C is a key like any other.
      if typed and typed:find("[qQ\3]") then
        run.stop()
      end
    end)
    screen.keys:unref()
  end
  return screen
end

return M
