-- luajit bytecode.lua SOURCE CHUNK_NAME OUTPUT: compiles a module, keeping its lines for messages.
local source_path, chunk_name, output_path = ...

local source = assert(io.open(source_path, "rb")):read("*a")
local bytecode = string.dump(assert(load(source, chunk_name)))
local output = assert(io.open(output_path, "wb"))
assert(output:write(bytecode))
assert(output:close())
