-- Operations on a Table that is large enough for the worker pool, checked against plain Lua.
local kperf = require("kperf")
local large = require("support.large_table")

local function is_void(value)
  return value == nil or value ~= value
end

describe("a large Table", function()
  local rows, t

  setup(function()
    rows = large.rows()
    t = kperf.table(rows, large.NAMES)
  end)

  local function key_of(row, keys)
    if #keys == 1 and not is_void(row[keys[1]]) then
      return row[keys[1]]
    end
    local key = ""
    for _, name in ipairs(keys) do
      local value = row[name]
      key = key
        .. " "
        .. (value ~= value and "nan" or type(value) == "number" and ("%a"):format(value) or tostring(value))
    end
    return key
  end

  local function check_group(group, members)
    local reals, ids, mean, squares = {}, 0, 0, 0
    for i, row in ipairs(members) do
      reals[i], ids, mean = row.real, ids + row.id, mean + row.real / #members
    end
    for _, real in ipairs(reals) do
      squares = squares + (real - mean) ^ 2
    end
    table.sort(reals)
    assert(group.count == #members and group.ids == ids, "a count or sum differs")
    assert(group.least == reals[1] and group.p90 == reals[math.ceil(#reals * 9 / 10)], "a percentile differs")
    assert(
      #reals < 2 or math.abs(group.spread / math.sqrt(squares / (#reals - 1)) - 1) < 1e-6,
      "a stddev differs"
    )
  end

  for _, keys in ipairs({
    { "few" },
    { "many" },
    { "unique" },
    { "gappy" },
    { "word", "sparse" },
    { "stray", "odd" },
    { "few", "unique" },
    { "many", "id", "few" },
  }) do
    it("is grouped by " .. table.concat(keys, " and "), function()
      local expected, count = {}, 0
      for _, row in ipairs(rows) do
        local key = key_of(row, keys)
        count, expected[key] = count + (expected[key] and 0 or 1), expected[key] or {}
        table.insert(expected[key], row)
      end
      local groups =
        t:group(keys, { ids = "sum(id)", least = "min(real)", p90 = "p90(real)", spread = "stddev(real)" })
      assert.equal(count, #groups)
      for number = 1, count, math.ceil(count / 5000) do
        check_group(groups[number], expected[key_of(groups[number], keys)])
      end
    end)
  end

  it("gives the same sums as it groups, when no aggregate needs each row's group", function()
    local sums = { ids = "sum(id)", mean = "mean(many)", most = "max(real)", gaps = "sum(gappy)" }
    local listing = { p90 = "p90(id)", ids = sums.ids, mean = sums.mean, most = sums.most, gaps = sums.gaps }
    for _, keys in ipairs({ {}, { "few" }, { "odd", "word" }, { "sparse" }, { "unique" } }) do
      local groups, listed = t:group(keys, sums), t:group(keys, listing)
      assert.equal(#listed, #groups)
      for _, name in ipairs({ "count", "ids", "mean", "most", "gaps" }) do
        local ours, theirs = groups:col(name), listed:col(name)
        for i = 1, #groups do
          assert(ours[i] == theirs[i] or is_void(ours[i]) and is_void(theirs[i]), name .. " differs")
        end
      end
    end
  end)

  it("keeps missing keys apart from 0 when a late key lies far from the others", function()
    local list = {}
    for id = 1, 140000 do
      list[id] = { side = id % 2, key = id == 69000 and 1e12 or id % 5 < 4 and id % 5 * 8 or nil }
    end
    local groups = kperf.table(list, { "side", "key" }):group({ "side", "key" })
    assert.equal(11, #groups)
    for group in groups:rows() do
      local expected = group.key == 1e12 and 1 or group.key == 0 and group.side == 0 and 13999 or 14000
      assert.equal(expected, group.count)
    end
  end)

  it("finds the hashed groups that begin in its last part, and those that go on there", function()
    local list, expected, by_key = {}, {}, {}
    for id = 1, 140000 do
      local key = (id % 3 == 0 and id % 100 or math.floor(id / 7)) ^ 2 * 1009
      list[id] = { key = key, id = id }
      if not by_key[key] then
        by_key[key] = { key = key, ids = 0 }
        table.insert(expected, by_key[key])
      end
      by_key[key].ids = by_key[key].ids + id
    end
    local groups = kperf.table(list, { "key", "id" }):group("key", { ids = "sum(id)" })
    assert.equal(#expected, #groups)
    for group in groups:rows() do
      assert.equal(by_key[group.key].ids, group.ids)
    end
  end)

  it("is joined with rows that have none, one or many partners", function()
    local partners, right = {}, {}
    for id = 1, 60000 do
      local key = rows[id].many
      right[id], partners[key] = { many = key, partner = id }, partners[key] or {}
      table.insert(partners[key], id)
    end
    local joined = t:select("id", "many"):join(kperf.table(right), "many")
    local ids, found, count = joined:col("id"), joined:col("partner"), 0
    for _, row in ipairs(rows) do
      for _, partner in ipairs(partners[row.many] or {}) do
        count = count + 1
        assert(ids[count] == row.id and found[count] == partner, "a pair differs")
      end
    end
    assert.equal(count, #joined)
  end)

  local function precedes(a, b, names, descends)
    for i, name in ipairs(names) do
      local x, y = a[name], b[name]
      if is_void(x) ~= is_void(y) then
        return is_void(y)
      elseif not is_void(x) and x ~= y then
        return x < y ~= descends[i]
      end
    end
    return a.id < b.id
  end

  for _, keys in ipairs({
    { "-few" },
    { "real" },
    { "sparse" },
    { "path", "-unique" },
    { "few", "-gappy", "word", "real" },
  }) do
    it("is sorted by " .. table.concat(keys, ", "), function()
      local names, descends = {}, {}
      for i, key in ipairs(keys) do
        names[i], descends[i] = key:match("%a+"), key:sub(1, 1) == "-"
      end
      local ids = t:sort(keys):col("id")
      assert.equal(#rows, #ids)
      for i = 2, #ids do
        assert(precedes(rows[ids[i - 1]], rows[ids[i]], names, descends), "two rows are out of order")
      end
    end)
  end

  it("gives the first rows of an order alone", function()
    local query = require("kperf.native.query")
    for _, first in ipairs({ "few", "real", "gappy", "many" }) do
      local keys = { { name = first, descending = true }, { name = "path" } }
      local all, head = query.sort(t, keys):col("id"), query.sort(t, keys, 700):col("id")
      assert.equal(700, #head)
      for i = 1, #head do
        assert(head[i] == all[i], "a row differs")
      end
    end
  end)

  it("keeps sums exact that pass 64 bits on the way, in one part or between two", function()
    local list = {}
    for id = 1, 140000 do
      local sign = id <= 70000 and 1 or -1
      list[id] = {
        id == 1 and 1 or id == 140000 and 0 or sign * 2 ^ 52,
        id == 1 and 1 or id == 140000 and 0 or sign * 2 ^ 47,
      }
    end
    local swinging = kperf.table(list, { "steep", "gentle" })
    assert.same({ 1, 1 }, { swinging:sum("steep"), swinging:sum("gentle") })
    assert.equal(69999 * 2 ^ 52, swinging:head(70000):sum("steep"))
  end)

  it("is counted into thousands of buckets", function()
    local expected = {}
    for _, row in ipairs(rows) do
      expected[row.many - row.many % 6] = (expected[row.many - row.many % 6] or 0) + 1
    end
    local buckets = t:hist("many", { step = 6 })
    assert.equal(#rows, buckets:sum("count"))
    for bucket in buckets:rows() do
      assert(bucket.count == (expected[bucket.from] or 0), "a count differs")
    end
  end)

  it("is filtered", function()
    local kept =
      t:where({ gappy = { except = { min = 5 } }, word = { "w1", "w7", "none" }, many = { min = 99.5 } })
    local ids, count = kept:col("id"), 0
    for _, row in ipairs(rows) do
      if
        (is_void(row.gappy) or row.gappy < 5)
        and (row.word == "w1" or row.word == "w7")
        and row.many > 99
      then
        count = count + 1
        assert(ids[count] == row.id, "a row differs")
      end
    end
    assert.equal(count, #kept)
  end)
end)
