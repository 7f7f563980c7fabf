--- Reads a whole file.

---@param path string
---@return string? bytes nil if it cannot be read
---@return string? problem
return function(path)
  local file, problem = io.open(path, "rb")
  if not file then
    return nil, problem
  end
  local bytes
  bytes, problem = file:read("*a")
  file:close()
  return bytes, problem
end
