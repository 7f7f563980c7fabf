-- The report and the SVG in a second browser.
local firefox = require("support.firefox")
local shapes = require("support.shapes")
local support = require("support")

describe("Firefox", function()
  it("draws a report and an SVG, and follows keys and the address", function()
    support.need("firefox-esr")
    local faults, directory = shapes.faults(shapes.renamed("third"), "third"), support.scratch()
    faults:save(directory .. "/a.html")
    faults:save(directory .. "/a.svg")
    local page = firefox.start()
    finally(function()
      page:close()
    end)

    page:open(directory .. "/a.html", "func=inliner&inverted.1=1")
    assert.same({ "100.0%", "100.0%", "300", "inliner", "call_shapes" }, page:get("rows('.functions')[0]"))
    page:get("all('.filter')[0].focus()")
    page:press("Enter")
    assert.same({ "60.0%", "60.0%", "600", "leaf", "call_shapes" }, page:get("rows('.functions')[0]"))
    page:get("all('canvas')[0].focus()")
    page:press("ArrowDown", "Enter")
    assert.same(
      { "60.0% · 600 samples", "#inverted.1=1&zoom.1=leaf", 255 },
      page:get([[ [text(".flame .status b"), location.hash,
        all("canvas")[0].getContext("2d").getImageData(300, 21, 1, 1).data[3] ] ]])
    )

    page:open(directory .. "/a.svg")
    page:get("all('#search')[0].focus()")
    page:press("l", "e", "a", "f", "Enter")
    assert.same(
      { "Matched: 60.0%", "60.00%, 600 samples: leaf" },
      page:get("[text('#matched'), text('#details')]")
    )
  end)
end)
