--- Reads lines from a terminal with libedit, a key at a time, so that the loop runs meanwhile.
local Latch = require("kperf.internal.run.latch")
local errors = require("kperf.errors")
local export = require("kperf.internal.export")
local ffi = require("ffi")
local scheduler = require("kperf.internal.run.scheduler")
local uv = require("luv")

ffi.cdef([[
typedef struct { const char *buffer, *cursor, *end; } kp_edited_line;
typedef struct { int number; const char *text; } kp_history_event;
void *el_init(const char *name, void *in, void *out, void *err);
void el_end(void *editor);
int el_set(void *editor, int option, ...);
const char *el_gets(void *editor, int *count);
const kp_edited_line *el_line(void *editor);
int el_insertstr(void *editor, const char *text);
void el_resize(void *editor);
void *history_init(void);
void history_end(void *history);
int history(void *history, kp_history_event *event, int operation, ...);
int fcntl(int fd, int command, ...);
]])

-- From histedit.h and fcntl.h.
local EL = { PROMPT = 0, EDITOR = 2, BIND = 4, SETTY = 8, ADDFN = 9, HIST = 10, UNBUFFERED = 15 }
local H = { SETSIZE = 1, ENTER = 10, LOAD = 17, SAVE = 18, SETUNIQUE = 20 }
local CC = { NORM = 0, REFRESH = 4, REDISPLAY = 8 }
local F_GETFL, F_SETFL = 3, 4

local HISTORY_LINES = 1000
local END_OF_INPUT = "\4"

--- Gives the text to add to what is left of the cursor, and the candidates if there are several.
---@alias kperf.Completer fun(left: string): string, string[]

---@class kperf.Editor
---@field package edit ffi.namespace*
---@field package handle ffi.cdata*
---@field package history ffi.cdata*
---@field package history_path? string
---@field package prompt string
---@field package cancelled? boolean
---@field package keys table luv's poll of the terminal
local Editor = {}
Editor.__index = Editor

---@param number integer
---@return ffi.cdata*
local function int(number)
  return ffi.new("int", number)
end

---@param editor kperf.Editor
---@param operation integer
---@param argument any
local function on_history(editor, operation, argument)
  editor.edit.history(editor.history, ffi.new("kp_history_event"), operation, argument)
end

---@param editor kperf.Editor
---@param key string
---@param name string
---@param action fun(): integer
local function bind(editor, key, name, action)
  editor.edit.el_set(editor.handle, EL.ADDFN, name, name, ffi.cast("unsigned char (*)(void *, int)", action))
  editor.edit.el_set(editor.handle, EL.BIND, key, name, nil)
end

---@param editor kperf.Editor
---@param complete kperf.Completer
---@return integer
local function complete_line(editor, complete)
  local line = editor.edit.el_line(editor.handle)
  local ok, addition, candidates = pcall(complete, ffi.string(line.buffer, line.cursor - line.buffer))
  if ok and addition ~= "" then
    editor.edit.el_insertstr(editor.handle, addition)
  elseif ok and candidates[2] then
    io.stdout:write("\n", table.concat(candidates, "  "), "\n")
    return CC.REDISPLAY
  end
  return CC.REFRESH
end

---@param history_path? string
---@param complete kperf.Completer
---@return kperf.Editor
function Editor.open(history_path, complete)
  local found, edit = pcall(ffi.load, "libedit.so.2")
  if not found then
    errors.raise("not_found", "the prompt needs libedit", "install libedit2, or give a script or -e CODE")
  end
  os.setlocale("", "ctype")
  local handle = edit.el_init("kperf-lua", io.stdin, io.stdout, io.stderr)
  local editor =
    setmetatable({ edit = edit, handle = handle, history = edit.history_init(), prompt = "" }, Editor)
  -- Under sudo the home may be another user's, so a link there is neither read nor written through.
  local kind = history_path and (uv.fs_lstat(history_path) or { type = "file" }).type
  history_path = kind == "file" and history_path or nil
  editor.history_path = history_path
  on_history(editor, H.SETSIZE, int(HISTORY_LINES))
  on_history(editor, H.SETUNIQUE, int(1))
  if history_path then
    on_history(editor, H.LOAD, history_path)
  end
  edit.el_set(handle, EL.HIST, ffi.cast("void *", edit.history), editor.history)
  edit.el_set(handle, EL.EDITOR, "emacs")
  edit.el_set(handle, EL.BIND, "^R", "em-inc-search-prev", nil)
  edit.el_set(handle, EL.BIND, "^W", "ed-delete-prev-word", nil)
  local function prompt()
    return editor.prompt
  end
  edit.el_set(handle, EL.PROMPT, ffi.cast("const char *(*)(void *)", prompt))
  bind(editor, "^I", "complete", function()
    return complete_line(editor, complete)
  end)
  -- While a line is typed, Ctrl-C is a key: it must not end the run, or a launched command.
  edit.el_set(handle, EL.SETTY, "-d", "-intr", nil)
  bind(editor, "^C", "cancel", function()
    editor.cancelled = true
    return CC.NORM
  end)

  -- libuv makes what it polls non-blocking, and with it the terminal's output.
  local flags = ffi.C.fcntl(0, F_GETFL)
  editor.keys = assert(uv.new_poll(0))
  ffi.C.fcntl(0, F_SETFL, int(flags))
  return editor
end

--- Waits for a line.
---@param prompt string
---@param abort kperf.Latch ends the wait
---@return string|false|nil line false after Ctrl-C, nil at the end of the input or for `abort`
function Editor:read(prompt, abort)
  self.prompt, self.cancelled = prompt, nil
  self.edit.el_resize(self.handle)
  self.edit.el_set(self.handle, EL.UNBUFFERED, int(1))
  local line
  repeat
    local pressed, count = Latch.new(), ffi.new("int[1]")
    self.keys:start("r", function()
      self.keys:stop()
      pressed:set()
    end)
    scheduler.wait({ pressed, abort })
    local typed = not abort.is_set and self.edit.el_gets(self.handle, count) or nil
    local has_ended = abort.is_set or count[0] < 0
    line = has_ended and END_OF_INPUT or typed ~= nil and ffi.string(typed, count[0]) or ""
  until self.cancelled or line == END_OF_INPUT or line:find("[\r\n]$")
  self.edit.el_set(self.handle, EL.UNBUFFERED, int(0))
  if self.cancelled or line == END_OF_INPUT then
    io.stdout:write("\n")
    if self.cancelled then
      return false
    end
    return nil
  end
  line = line:sub(1, -2)
  if line:find("%S") then
    on_history(self, H.ENTER, line)
    if self.history_path then
      pcall(export.write, self.history_path, function(output)
        on_history(self, H.SAVE, "/proc/self/fd/" .. output:descriptor())
      end)
    end
  end
  return line
end

--- Gives the terminal its settings back.
function Editor:close()
  self.edit.el_end(self.handle)
  self.edit.history_end(self.history)
end

-- A compiled call into C cannot call back.
jit.off(true, true)

return Editor
