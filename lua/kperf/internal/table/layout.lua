--- Tables as aligned text.
local buckets = require("kperf.internal.table.buckets")
local cell = require("kperf.internal.table.cell")
local check = require("kperf.check")
local export = require("kperf.native.export")
local ffi = require("ffi")
local host = require("kperf.native.host")
local native = require("kperf.native.table")
local schema = require("kperf.internal.table.schema")
local view = require("kperf.internal.table.view")

---@class kperf.PrintOptions
---@field rows? integer the most to show
---@field width? integer in cells: long strings are cut, and then columns left out, to fit
---@field color? boolean by default on a terminal, unless NO_COLOR is set
---@field bar? string|false the column to draw bars for: `percent` by default; false also leaves out histograms

---@class kperf.PrintedColumn
---@field name string
---@field cells string[] the heading at 0
---@field width integer
---@field least integer the width that it may be cut to
---@field right? boolean

local GAP = "  "
local BAR_WIDTH, LEAST_BAR_WIDTH, LEAST_TEXT_WIDTH = 24, 8, 16
-- A terminal is shown only the first rows of a Table that would flood it.
local FLOOD_ROWS, FIRST_ROWS = 500, 40
local EIGHTHS = { [0] = "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" }
local STYLES = { heading = "\27[1m", bar = "\27[36m", note = "\27[2m" }

local PATHS = { file = true, path = true }

local CHECKS = {
  rows = check.integer(0),
  width = check.integer(10),
  color = check.boolean,
  bar = function(value, what)
    return value and check.string(value, what)
  end,
}

local M = {}

--- The stored columns, with the names of addresses before them and stacks, which are long, last.
---@param t kperf.Table
---@return string[]
local function shown_names(t)
  local own, names, stacks = schema.of(t), {}, {}
  for _, name in ipairs(own.names) do
    table.insert(schema.column(t, name).type == "stack" and stacks or names, name)
    if name == "ip" and own.known.func == "derived" then
      table.insert(names, #names, "func")
    end
    if name == "ip" and own.known.module == "derived" then
      table.insert(names, #names, "module")
    end
  end
  for _, name in ipairs(stacks) do
    table.insert(names, name)
  end
  return names
end

--- All the digits of a plain 64-bit integer that Lua has rounded; nil for any other value.
---@param column kperf.native.Column
---@param array lightuserdata its values
---@param row integer
---@param value any
---@return string?
local function unrounded(column, array, row, value)
  local is_wide = column.type == "int64" or column.type == "uint64"
  if is_wide and math.abs(value) >= 2 ^ 53 and not cell.with_unit[column.unit] then
    local exact = ffi.cast(column.type .. "_t *", array)[row - 1]
    return cell.with_commas(tostring(exact):match("%-?%d+"))
  end
end

---@param t kperf.Table
---@param name string
---@return kperf.PrintedColumn
local function render(t, name)
  local column, values = schema.column(t, name), view.column(t, name)
  local array = native.arrays(t, name)
  local write = cell.writer(name, column, values)
  local write_id = column.unit == "id" and schema.is_number(column) and cell.id_writer(column, values, array)
  local says_unit = not write_id and column.unit and column.unit ~= name and not cell.with_unit[column.unit]
  local cells = { [0] = says_unit and ("%s (%s)"):format(name, column.unit) or name }
  local _, width = export.printable(cells[0])
  for row = 1, #t do
    local value = values[row]
    cells[row] = type(value) == "nil" and "-"
      or write_id and write_id(row)
      or unrounded(column, array, row, value)
      or write(value)
    width = math.max(width, (select(2, export.printable(cells[row]))))
  end
  local is_text = column.type == "text" or column.type == "stack"
  return {
    name = name,
    cells = cells,
    width = width,
    least = is_text and math.min(width, LEAST_TEXT_WIDTH) or width,
    right = schema.is_number(column) or column.type == "address",
  }
end

---@param columns kperf.PrintedColumn[]
---@param field "width"|"least"
---@return integer
local function span(columns, field)
  local total = -#GAP
  for _, column in ipairs(columns) do
    total = total + #GAP + column[field]
  end
  return total
end

--- The column to leave out first: one that says the same in every row or that `func` stands for,
--- else the last.
---@param columns kperf.PrintedColumn[]
---@return integer
local function most_dispensable(columns)
  local has_func = false
  for _, column in ipairs(columns) do
    has_func = has_func or column.name == "func"
  end
  for i = #columns, 1, -1 do
    local cells = columns[i].cells
    local repeats = #cells > 2
    for row = 2, #cells do
      repeats = repeats and cells[row] == cells[1]
    end
    if repeats and columns[i].name ~= "func" or has_func and columns[i].name == "ip" then
      return i
    end
  end
  return #columns
end

--- How readily a column gives up a cell. Functions' names do so last.
---@param column kperf.PrintedColumn
---@return number
local function slack(column)
  return (column.width - column.least) / (column.name:find("func$") and 8 or 1)
end

--- Leaves out and narrows columns until they fit.
---@param columns kperf.PrintedColumn[]
---@param width integer
---@param bar_width integer
---@return string[] left_out
---@return integer bar_width what remains for bars
local function fit(columns, width, bar_width)
  local left_out = {}
  while #columns > 1 and span(columns, "least") > width do
    table.insert(left_out, 1, table.remove(columns, most_dispensable(columns)).name)
  end
  if bar_width > 0 then
    bar_width = math.max(math.min(bar_width, width - span(columns, "width") - #GAP), LEAST_BAR_WIDTH)
    bar_width = span(columns, "least") + #GAP + bar_width <= width and bar_width or 0
  end
  for _ = 1, span(columns, "width") + (bar_width > 0 and bar_width + #GAP or 0) - width do
    local roomiest = columns[1]
    for _, column in ipairs(columns) do
      roomiest = slack(column) > slack(roomiest) and column or roomiest
    end
    roomiest.width = roomiest.width - 1
  end
  return left_out, bar_width
end

--- A function that gives the bar of a row; the largest value fills `width`.
---@param values kperf.Column
---@param width integer
---@return fun(row: integer): string
local function bars(values, width)
  local function length(row)
    local value = tonumber(values[row]) or 0
    return value > 0 and value < math.huge and value or 0
  end
  local largest = 0
  for row = 1, #values do
    largest = math.max(largest, length(row))
  end
  return function(row)
    local eighths = length(row) > 0 and math.max(math.floor(8 * width * length(row) / largest + 0.5), 1) or 0
    return ("█"):rep(math.floor(eighths / 8)) .. EIGHTHS[eighths % 8]
  end
end

--- The end of a path, which says more than its start.
---@param path string
---@param max_width integer
---@return string
local function path_end(path, max_width)
  local shown = path
  for slash in path:gmatch("()/") do
    if select(2, export.printable(shown)) <= max_width then
      break
    end
    shown = "…" .. path:sub(slash --[[@as integer]])
  end
  return shown
end

---@param columns kperf.PrintedColumn[]
---@param row integer
---@param open_ended boolean whether nothing follows the last column
---@return string
local function line(columns, row, open_ended)
  local texts = {}
  for i, column in ipairs(columns) do
    local whole = column.cells[row]
    local text, width =
      export.printable(PATHS[column.name] and path_end(whole, column.width) or whole, column.width)
    local padding = (" "):rep(column.width - width)
    texts[i] = column.right and padding .. text or text .. (open_ended and i == #columns and "" or padding)
  end
  return table.concat(texts, GAP)
end

--- What tells a row's histogram from the others: its columns before `count`.
---@param row kperf.Table
---@return string
local function caption(row)
  local keys = {}
  for _, name in ipairs(schema.of(row).names) do
    if name == "count" or buckets.unit(schema.column(row, name)) then
      break
    end
    table.insert(keys, name .. "=" .. render(row, name).cells[1])
  end
  return table.concat(keys, GAP)
end

---@param whole kperf.Table
---@param options kperf.PrintOptions
---@param emit fun(line: string)
local function lay_out(whole, options, emit)
  local function styled(style, text)
    return options.color and STYLES[style] .. text .. "\27[0m" or text
  end
  local function note(text)
    emit(styled("note", (export.printable(text, options.width))))
  end

  local t = native.slice(whole, 0, options.rows or #whole)
  local bar = options.bar
  if bar then
    schema.require_number(t, bar, "a bar")
  elseif bar == nil and schema.has_number(t, "percent") then
    bar = "percent"
  end
  local columns, histogram = {}, nil
  for _, name in ipairs(shown_names(t)) do
    if buckets.unit(schema.column(t, name)) then
      histogram = options.bar ~= false and name or nil
    else
      table.insert(columns, render(t, name))
    end
  end
  local left_out, bar_width = {}, bar and BAR_WIDTH or 0
  if options.width and #columns > 0 then
    left_out, bar_width = fit(columns, options.width, bar_width)
  end
  local bar_of = bar and bar_width > 0 and bars(view.column(t, bar), bar_width)

  if #columns > 0 then
    emit(styled("heading", line(columns, 0, true)))
  end
  for row = 1, #t do
    local drawn = bar_of and bar_of(row) or ""
    emit(line(columns, row, drawn == "") .. (drawn == "" and "" or GAP .. styled("bar", drawn)))
  end
  if #whole == 0 then
    note("(no rows)")
  elseif #whole > #t then
    note(("(%s of %s rows; t:print({ rows = #t }) shows all)"):format(cell.integer(#t), cell.integer(#whole)))
  end
  if #left_out > 0 then
    note(("(no room for %s)"):format(table.concat(left_out, ", ")))
  end
  for number = 1, histogram and #t or 0 do
    local row = native.slice(t, number - 1, 1)
    local drawn, heading = row:hist(histogram --[[@as string]]), caption(row)
    if #drawn > 0 then
      emit("")
      if heading ~= "" then
        note(heading)
      end
      lay_out(drawn, { width = options.width, color = options.color }, emit)
    end
  end
end

---@param t kperf.Table
---@param options any
---@return string
function M.format(t, options)
  local lines = {}
  lay_out(t, check.options(options, CHECKS, "t:format"), function(text)
    table.insert(lines, text .. "\n")
  end)
  return table.concat(lines)
end

--- Fills in `width` and `color` if `io.output()` is a terminal.
---@param options { width?: integer, color?: boolean }
---@return table options
---@return boolean is_terminal
function M.for_terminal(options)
  local width = io.output() == io.stdout and export.terminal_width()
  if width then
    options.width = options.width or math.max(width > 0 and width or 80, 10)
    if options.color == nil then
      options.color = (os.getenv("NO_COLOR") or "") == "" and os.getenv("TERM") ~= "dumb"
    end
  end
  return options, width and true or false
end

---@param t kperf.Table
---@param given any options
function M.print(t, given)
  local options, is_terminal = M.for_terminal(check.options(given, CHECKS, "t:print"))
  options.rows = options.rows or is_terminal and #t > FLOOD_ROWS and FIRST_ROWS or nil
  local file = io.output()
  host.status(nil)
  lay_out(t, options, function(text)
    file:write(text, "\n")
  end)
  host.flush_output()
end

--- One row as `name=value` pairs.
---@param t kperf.Table
---@param number integer
---@return string
function M.row(t, number)
  local alone, fields = native.slice(t, number - 1, 1), {}
  for i, name in ipairs(shown_names(alone)) do
    fields[i] = export.printable(name .. "=" .. render(alone, name).cells[1])
  end
  return table.concat(fields, GAP)
end

return M
