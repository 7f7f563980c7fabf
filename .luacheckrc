std = "luajit"

-- stylua wraps code at 110 columns, but leaves strings and comments as they are.
max_line_length = 120

files["tests/spec"] = { std = "+busted" }
files["scripts/examples/library/spec"] = { std = "+busted" }

-- Type definitions have parameters and no bodies.
files["lua/types"] = { unused = false }
