--- Copies tables into one.

--- A new table with the fields of each argument that is not nil. A later one's count over an earlier one's.
---@param ... table?
---@return table
return function(...)
  local all = {}
  for i = 1, select("#", ...) do
    for key, value in pairs(select(i, ...) or {}) do
      all[key] = value
    end
  end
  return all
end
