local listing = require("kperf.listing")
local support = require("support")
local uv = require("luv")

describe("source text", function()
  it("reads the same with a byte order mark, tabs and Windows line ends", function()
    local path = support.write(support.scratch() .. "/a.C", "\239\187\191int\tx;\r\n\r\n\t\ty;")
    assert.same({ "int     x;", "", "                y;" }, listing.read(path))
  end)

  it("comes only from regular files that are named like source code", function()
    local folder = support.scratch()
    uv.fs_symlink(support.write(folder .. "/notes", "private\n"), folder .. "/link.c")
    support.output({ "mkfifo", folder .. "/pipe.c" })
    for _, name in ipairs({ "notes", "link.c", "pipe.c", "absent.c" }) do
      assert.is_nil(listing.read(folder .. "/" .. name))
    end
  end)
end)
