---@meta kperf.native.export

--- A file that appears at `commit`, which also reports a failed write.
---@class kperf.Output: userdata
local Output = {}

---@param text string
function Output:write(text) end

---@param t kperf.Table
function Output:csv(t) end

---@param t kperf.Table
function Output:json(t) end

---@param t kperf.Table
---@param counts? string the column that says how many samples a row stands for
function Output:folded(t, counts) end

--- For a library that writes the file itself. It stays the output's.
---@return integer
function Output:descriptor() end

---@return string
function Output:path() end

function Output:commit() end

--- Drops the file, unless it was committed.
function Output:close() end

--- Keeps other runs from a path until it is closed.
---@class kperf.Reservation: userdata
local Reservation = {}

function Reservation:close() end

local M = {}

--- Raises if another run has reserved `path`.
---@param path string
---@return kperf.Reservation
function M.reserve(path) end

---@param path string
---@return kperf.Output
function M.create(path) end

--- `bytes` as a terminal only displays them.
---@param bytes string
---@param max_width? integer
---@return string text
---@return integer width in cells
function M.printable(bytes, max_width) end

---@return integer? cells nil unless standard output is a terminal; 0 if that does not say
function M.terminal_width() end

return M
