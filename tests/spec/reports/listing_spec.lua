local listing = require("kperf.internal.listing")
local support = require("support")
local uv = require("luv")

local read = listing.reader(require("kperf").table({ { file = "" } }))

describe("source text", function()
  it("reads the same with a byte order mark, tabs and Windows line ends", function()
    local path = support.write(support.scratch() .. "/a.C", "\239\187\191int\tx;\r\n\r\n\t\ty;")
    assert.same({ "int     x;", "", "                y;" }, read(path))
  end)

  it("comes only from regular files that are named like source code", function()
    local folder = support.scratch()
    uv.fs_symlink(support.write(folder .. "/notes", "private\n"), folder .. "/link.c")
    support.output({ "mkfifo", folder .. "/pipe.c" })
    for _, name in ipairs({ "notes", "link.c", "pipe.c", "absent.c" }) do
      assert.same({}, read(folder .. "/" .. name))
    end
  end)
end)
