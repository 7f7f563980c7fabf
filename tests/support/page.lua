-- What specs do with a page in either browser, by way of its `run` and `press`.
local Page = {}
Page.__index = Page

function Page:get(expression)
  return self:run("return " .. expression)
end

-- Focuses the first button under `selector` with this text, and presses Enter.
function Page:push(selector, label)
  self:run(
    ("all(%q).find((button) => button.textContent.startsWith(%q)).focus()"):format(
      selector .. " button",
      label
    )
  )
  self:press("Enter")
end

function Page:text(selector)
  return self:get(("text(%q)"):format(selector))
end

-- The text of each cell of the tables under `selector`.
function Page:rows(selector)
  return self:get(("rows(%q)"):format(selector))
end

function Page:focus(selector)
  self:run(("all(%q)[0].focus()"):format(selector))
end

return Page
