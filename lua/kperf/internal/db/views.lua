--- The views of a .db file, which show ids as the names that they stand for. No reader of ours
--- depends on them. Each name is a subquery, so a query pays only for the columns that it uses.
local format = require("kperf.internal.db.format")
local statement = require("kperf.internal.db.statement")

local M = {}

local FOLDED = [[
(WITH RECURSIVE up(caller, names) AS (
    SELECT %s, ''
    UNION ALL
    SELECT s.caller, ';' || replace(t.text, ';', ':') || names
    FROM up JOIN kperf_stack s ON s.id = up.caller JOIN kperf_code c ON c.id = s.code
      JOIN kperf_text t ON t.id = c.func)
  SELECT substr(names, 2) FROM up WHERE caller = 0)]]

-- A field of the innermost frame of a runtime in a stack.
local SCRIPT_FRAME = [[
(WITH RECURSIVE up(caller, code) AS (
    SELECT %s, NULL
    UNION ALL
    SELECT s.caller, CASE WHEN p.lang IS NOT NULL THEN s.code END
    FROM up JOIN kperf_stack s ON s.id = up.caller JOIN kperf_code c ON c.id = s.code
      LEFT JOIN kperf_place p ON p.id = c.place
    WHERE up.code IS NULL)
  SELECT f.%s FROM up JOIN kperf_frame f ON f.code = up.code AND f.depth = 0)]]

-- `inlined` is whether a further frame has the same address.
local FRAMES = [[
WITH RECURSIVE up(stack_id, depth, caller, code) AS (
  SELECT id, 0, caller, code FROM kperf_stack WHERE %s
  UNION ALL
  SELECT stack_id, depth + (SELECT count(*) FROM kperf_frame WHERE code = up.code), s.caller, s.code
  FROM up JOIN kperf_stack s ON s.id = up.caller)
SELECT stack_id, up.depth + f.depth AS depth, %s AS func, %s AS module, %s AS file, f.line,
  EXISTS (SELECT 1 FROM kperf_frame WHERE code = f.code AND depth > f.depth) AS inlined,
  coalesce((SELECT kernel FROM kperf_place WHERE id = c.place), 0) AS kernel, c.ip, c.vaddr,
  (SELECT lang FROM kperf_place WHERE id = c.place) AS lang
FROM up JOIN kperf_code c ON c.id = up.code JOIN kperf_frame f ON f.code = up.code]]

---@param id string SQL
---@return string
function M.text(id)
  return ("(SELECT text FROM kperf_text WHERE id = %s)"):format(id)
end

---@param sql_table string
---@param field string
---@param id string
---@return string
local function field_of(sql_table, field, id)
  return ("(SELECT %s FROM %s WHERE id = %s)"):format(field, sql_table, id)
end

--- SQL for the value of a column in the row `r`.
---@param column kperf.StoredColumn
---@return string
function M.value(column)
  local slot = "r." .. format.slots(column)[1]
  if column.type == "text" then
    return M.text(slot)
  elseif column.type == "code" then
    return field_of("kperf_code", "ip", slot)
  elseif column.type == "stack" then
    return FOLDED:format(slot)
  elseif column.type == "double" then
    return ("CAST(nullif(%s, 'NaN') AS REAL)"):format(slot)
  elseif column.type == "uint64" then
    return ("CASE WHEN %s < 0 THEN %s + 18446744073709551616.0 ELSE %s END"):format(slot, slot, slot)
  end
  return slot
end

--- Calls `add` for each column that follows from the stored ones.
---@param source kperf.StoredSource
---@param add fun(name: string, sql: string)
local function add_derived(source, add)
  local ip, stack =
    format.column_of_type(source, "code", "ip"), format.column_of_type(source, "stack", "stack")
  local addr = format.column_of_type(source, "data", "addr")
  local by_stack = stack and (not ip or ip.name ~= "ip" and stack.name == "stack")
  local code = stack and by_stack and field_of("kperf_stack", "code", ("r.c%d"):format(stack.slot))
    or ip and ("r.c%d"):format(ip.slot)
  if code then
    local innermost = "(SELECT %s FROM kperf_frame WHERE code = " .. code .. " AND depth = 0)"
    add("func", M.text(field_of("kperf_code", "func", code)))
    add("module", M.text(field_of("kperf_code", "module", code)))
    add("inline_func", M.text(innermost:format("func")))
    add("file", M.text(innermost:format("file")))
    add("line", innermost:format("line"))
  end
  if stack then
    local slot = ("r.c%d"):format(stack.slot)
    add("script_func", M.text(SCRIPT_FRAME:format(slot, "func")))
    add("script_file", M.text(SCRIPT_FRAME:format(slot, "file")))
    add("script_line", SCRIPT_FRAME:format(slot, "line"))
  end
  if addr then
    local address, data = unpack(format.slots(addr))
    add("data_symbol", M.text(field_of("kperf_data", "symbol", "r." .. data)))
    add("data_region", M.text(field_of("kperf_data", "region", "r." .. data)))
    add("cache_line", ("r.%s & ~63"):format(address))
    for _, name in ipairs({ "data_type", "data_field", "data_offset", "data_untyped" }) do
      local value = field_of("kperf_data", format.DATA_TYPES[name], "r." .. data)
      add(name, name == "data_offset" and value or M.text(value))
    end
  end
end

--- The SELECT of a source's view.
---@param source kperf.StoredSource
---@return string
function M.source(source)
  local list, taken = {}, {}
  local function add(name, sql)
    if not taken[name] then
      taken[name] = true
      table.insert(list, ("%s AS %s"):format(sql, statement.quote(name)))
    end
  end
  for _, column in ipairs(source.columns) do
    if not column.hidden then
      add(column.name, M.value(column))
    end
  end
  add_derived(source, add)
  for _, column in ipairs(source.columns) do
    if column.type == "stack" and not column.hidden then
      add(column.name .. "_id", ("r.c%d"):format(column.slot))
    end
  end
  return ("SELECT\n  %s\nFROM %s r"):format(
    list[1] and table.concat(list, ",\n  ") or "id",
    format.rows_table(source)
  )
end

--- SQL for whether some row has the stack `id`; nil if rows have no stacks.
---@param sources kperf.StoredSource[]
---@return string?
function M.stacks_in_use(sources)
  local tests = {}
  for _, source in ipairs(sources) do
    for _, column in ipairs(source.columns) do
      if column.type == "stack" then
        table.insert(tests, ("id IN (SELECT c%d FROM %s)"):format(column.slot, format.rows_table(source)))
      end
    end
  end
  return tests[1] and table.concat(tests, " OR ")
end

--- The SELECT of each frame of those stacks.
---@param sources kperf.StoredSource[]
---@return string?
function M.frames(sources)
  local in_use = M.stacks_in_use(sources)
  return in_use and FRAMES:format(in_use, M.text("f.func"), M.text("c.module"), M.text("f.file"))
end

return M
