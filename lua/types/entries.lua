---@meta kperf.native.entries

--- Keys and values are bytes. A per-CPU map's value has each CPU's, padded to 8 bytes.
local M = {}

---@param map integer
---@param key string
---@return string?
function M.get(map, key) end

---@param map integer
---@param key string
---@param value string
---@return boolean had_room
function M.set(map, key, value) end

---@param map integer
---@param key string
---@return boolean was_there
function M.delete(map, key) end

--- Each key and its value, both padded to 8 bytes.
---@param map integer
---@return string
function M.all(map) end

return M
