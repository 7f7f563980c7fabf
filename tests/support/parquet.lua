-- Two independent readers of Parquet.
local cjson = require("cjson")
local storage = require("support.storage")
local support = require("support")

local M = {}

local readers

local function program(name)
  readers = readers or storage.fetched("parquet", "micromamba")
  return readers .. "/bin/" .. name
end

-- The rows of a query, which runs in `directory`.
function M.duckdb(query, directory)
  return cjson.decode(support.output({ program("duckdb"), "-json", "-c", query, cwd = directory }))
end

-- What a Python program prints as JSON, with `t` as pyarrow reads the file.
function M.pyarrow(path, expression)
  local start =
    "import json, sys, pyarrow.parquet as pq; t = pq.read_table(sys.argv[1]); t.validate(full=True)"
  return cjson.decode(
    support.output({ program("python"), "-c", ("%s; print(json.dumps(%s))"):format(start, expression), path })
  )
end

return M
