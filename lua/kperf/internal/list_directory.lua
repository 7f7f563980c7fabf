--- Lists a directory. luv leaks a listing that is not read to its end, which this always does.
local uv = require("luv")

--- The names in a directory, in order; none if it cannot be read.
---@param path string
---@return string[] names
---@return string? problem
return function(path)
  local names, listing, problem = {}, uv.fs_scandir(path)
  if listing then
    for name in uv.fs_scandir_next, listing do
      table.insert(names, name)
    end
  end
  table.sort(names)
  return names, problem
end
