---@meta kperf.native.database

---@alias kperf.StoredType kperf.ColumnType|"code"|"data"

--- Adds rows to a .db file, with the strings, addresses and stacks that they refer to.
---@class kperf.RowWriter: userdata
local Writer = {}

--- Stores the names that JITs have given late, for the modules that are out of use, or at last for all.
---@param is_last boolean
function Writer:settle(is_last) end

--- Inserts the stored values of all columns of `t`.
---@param insert string a statement up to its VALUES
---@param t kperf.Table
---@param whole kperf.Table that the columns are from, whose data types are stored too
function Writer:write(insert, t, whole) end

function Writer:close() end

--- Turns the results of a SELECT of stored values back into Tables.
---@class kperf.RowReader: userdata
local Reader = {}

--- Says what the next of those values are.
---@param name string
---@param type string
---@param unit? string
---@param has_types? boolean whether data addresses bring `data_type` and the like
---@return boolean known whether `type` is a kperf.StoredType
function Reader:expect(name, type, unit, has_types) end

---@param rows number
---@param wants_all? boolean whether the rest will follow
---@return integer loaded fewer at the end
function Reader:load(rows, wants_all) end

---@param take boolean
---@return kperf.Table rows those loaded since they were last taken
function Reader:read(take) end

function Reader:close() end

--- A connection to SQLite. It ends once its writers and readers are closed too.
---@class kperf.Database: userdata
local Database = {}

---@param statements string
function Database:execute(statements) end

---@param statement string
---@param parameters kperf.Table one row, whose columns are named "1" for `?` and "x" for `:x`
---@return kperf.Table
function Database:query(statement, parameters) end

--- Lets queries read a Table in place.
---@param name string
---@param t kperf.Table
function Database:offer(name, t) end

---@return kperf.RowWriter
function Database:writer() end

---@param select string
---@param numbered? integer the rows have the ids up to this, and `select` takes the first and last to give
---@return kperf.RowReader
function Database:reader(select, numbered) end

function Database:close() end

local M = {}

---@param mode "memory"|"read"|"write"|"draft"
---@param action string starts each message, as in 'cannot read "a.db"'
---@param path? string|integer of a file that exists; for a draft, a descriptor
---@return kperf.Database
function M.open(mode, action, path) end

---@param t kperf.Table
---@param name string
---@return kperf.StoredType
---@return boolean filled whether any row has a value
function M.stored_type(t, name) end

--- Whether two columns hold numbers, and the same ones.
---@param t kperf.Table
---@param a string
---@param b string
---@return boolean
function M.same_numbers(t, a, b) end

--- When the last row ends; nil unless the rows are in order of their ends, from `earliest` on.
---@param t kperf.Table
---@param earliest number
---@return number?
function M.last_end(t, earliest) end

return M
