-- Perfetto traces, as protoc decodes them.
local kperf = require("kperf")
local storage = require("support.storage")
local support = require("support")

local REPEATED = {}
for name in support.read(support.root .. "/tests/spec/formats/perfetto.proto"):gmatch("repeated %w+ ([%w_]+)") do
  REPEATED[name] = true
end

local function unescaped(literal)
  return (
    literal:sub(2, -2):gsub("\\(.)(%d?%d?)", function(first, rest)
      return first:find("%d") and string.char(tonumber(first .. rest, 8)) or first .. rest
    end)
  )
end

-- The packets of a trace. Numbers that a double cannot hold stay text.
local function decoded(tables)
  support.need("protoc")
  local path, directory = support.scratch() .. "/a.pftrace", support.root .. "/tests/spec/formats"
  kperf.save(path, tables)
  local text = support.output({ "protoc", "--decode=Trace", "-I", directory, "perfetto.proto", stdin = path })
  local open = { { packet = {} } }
  for line in text:gmatch(" *([^\n]+)") do
    local name, literal = line:match("^([%w_]+):? (.*)")
    if not name then
      table.remove(open)
    else
      assert(not tonumber(name), "a field that the schema lacks")
      local message = open[#open]
      local value = literal == "{" and {}
        or literal:find('^"') and unescaped(literal)
        or math.abs(tonumber(literal) or math.huge) < 2 ^ 53 and tonumber(literal)
        or literal
      if REPEATED[name] then
        message[name] = message[name] or {}
        table.insert(message[name], value)
      else
        message[name] = value
      end
      open[#open + 1] = literal == "{" and value or nil
    end
  end
  return open[1].packet
end

-- Each track with its `events`, and with `parent` for its parent's id.
local function tracks_of(packets)
  local tracks = {}
  for _, packet in ipairs(packets) do
    local track, event = packet.track_descriptor, packet.track_event
    if track then
      assert.is_nil(tracks[track.uuid])
      track.events, track.parent = {}, track.parent_uuid and assert(tracks[track.parent_uuid])
      tracks[track.uuid] = track
    elseif event then
      event.time = packet.timestamp
      table.insert(tracks[event.track_uuid].events, event)
    end
  end
  return tracks
end

-- Each sample with its `event` and its `frames` from the outermost, as a reader resolves them.
local function samples_of(packets)
  local sequences, samples = {}, {}
  for _, packet in ipairs(packets) do
    local id = packet.trusted_packet_sequence_id
    if packet.sequence_flags == 1 then
      sequences[id] = { event = packet.trace_packet_defaults.perf_sample_defaults.timebase.name }
    end
    local known, sample = sequences[id], packet.perf_sample
    for kind, entries in pairs(packet.interned_data or {}) do
      known[kind] = known[kind] or {}
      for _, entry in ipairs(entries) do
        assert(entry.iid > 0 and not known[kind][entry.iid])
        known[kind][entry.iid] = entry
      end
    end
    if sample then
      sample.time, sample.event, sample.frames = packet.timestamp, known.event, {}
      for depth, frame_id in ipairs(known.callstacks[sample.callstack_iid].frame_ids) do
        local frame = known.frames[frame_id]
        local parts = known.mappings[frame.mapping_id].path_string_ids
        local module = known.mapping_paths[parts[#parts]].str
        sample.frames[depth] = module .. " " .. known.function_names[frame.function_name_id].str
      end
      table.insert(samples, sample)
    end
  end
  return samples
end

describe("a .pftrace file", function()
  it("has each sample with its time, thread and stack, inlined functions included", function()
    local t = storage.faults(support.workload("call_shapes"))
    local packets = decoded({ sample = t })
    local samples = samples_of(packets)
    assert.equal(#t, #samples)
    for i, sample in ipairs(samples) do
      local row, frames = t[i], {}
      for _, frame in ipairs(row.stack:frames()) do
        table.insert(frames, 1, frame.module .. " " .. kperf.printable(frame.func))
      end
      assert.equal(table.concat(frames, ";"), table.concat(sample.frames, ";"))
      assert.same({
        row.time,
        row.cpu,
        row.pid,
        row.tid,
        "page-faults",
        row.module == "[kernel]" and "MODE_KERNEL" or "MODE_USER",
      }, { sample.time, sample.cpu, sample.pid, sample.tid, sample.event, sample.cpu_mode })
    end
    local tracks = tracks_of(packets)
    assert.same({ pid = t[1].pid, process_name = "call_shapes" }, tracks[1].process)
    assert.same({ pid = t[1].pid, tid = t[1].tid, thread_name = "call_shapes" }, tracks[2].thread)

    local flat =
      samples_of(decoded({ sample = storage.reloaded(t:where({ func = "leaf" }):select({ "time", "ip" })) }))
    assert.same({ 600, { "call_shapes leaf", "call_shapes touch" } }, { #flat, flat[1].frames })
  end)

  it("has a counter track for each event, metric and thread", function()
    local target = kperf.launch({ support.workload("shares"), "20", "2", stdout = false })
    local t =
      kperf.count({ target = target, metrics = { "cpus_utilized" }, per = "thread", every = "5ms" }):collect()
    local totals, expected, units = {}, {}, {}
    for _, track in pairs(tracks_of(decoded({ count = t }))) do
      for _, event in ipairs(track.name == "task-clock" and track.events or {}) do
        totals[track.parent.thread.tid] = (totals[track.parent.thread.tid] or 0) + event.double_counter_value
      end
      units[track.name or ""] = track.counter
    end
    for row in t:group("tid"):rows() do
      expected[row.tid] = row["task-clock"]
    end
    assert.same(expected, totals)
    assert.same(
      { coverage = {}, ["task-clock"] = { unit = "UNIT_TIME_NS" }, cpus_utilized = { unit_name = "CPUs" } },
      units
    )
  end)

  it("takes a script's own numbers for counters, and skips NaN", function()
    local t = kperf.table({ { 20, 1, 0.5 }, { 10, 1, 0 / 0 }, { 10, 0, 2 } }, { "time", "cpu", "load" })
    local points = {}
    for _, track in pairs(tracks_of(decoded({ own = t }))) do
      assert.equal(1, #track.events)
      points[track.name] = { track.events[1].time, track.events[1].double_counter_value }
    end
    assert.same({ ["load (cpu 0)"] = { 10, 2 }, ["load (cpu 1)"] = { 20, 0.5 } }, points)
  end)

  it("has a slice for each row with a duration, however they overlap", function()
    math.randomseed(5)
    local rows, expected, found = {}, {}, {}
    for id = 1, 200 do
      local row =
        { time = math.random(1000), dur = math.random(0, 60), pid = 7, tid = math.random(7, 9), id = id }
      row.syscall = storage.WORDS[math.random(2, #storage.WORDS)]
      rows[id], expected[id] = row, { row.time, row.dur, row.tid, kperf.printable(row.syscall) }
    end
    for _, track in pairs(tracks_of(decoded({ calls = kperf.table(rows) }))) do
      for i = 1, #track.events, 2 do
        local begin, finish = track.events[i], track.events[i + 1]
        assert.same(
          { "calls", "TYPE_SLICE_BEGIN", "TYPE_SLICE_END" },
          { track.name, begin.type, finish.type }
        )
        assert.truthy(i == 1 or track.events[i - 1].time <= begin.time)
        found[begin.debug_annotations[1].int_value] =
          { begin.time, finish.time - begin.time, track.parent.thread.tid, begin.name }
      end
    end
    assert.same(expected, found)
  end)

  it("gives other rows as instants, with every kind of value", function()
    local t = kperf.table(
      { { 5, "hit", true, -2, 0.25, storage.KERNEL_ADDRESS } },
      { "time", "a", "b", "c", "d", "e" }
    )
    local event = tracks_of(decoded({ marks = t }))[1].events[1]
    assert.same({ "TYPE_INSTANT", "marks", 5 }, { event.type, event.name, event.time })
    assert.same({
      { name = "a", string_value = "hit" },
      { name = "b", bool_value = "true" },
      { name = "c", int_value = -2 },
      { name = "d", double_value = 0.25 },
      { name = "e", pointer_value = "18446744073709547519" },
    }, event.debug_annotations)
    assert.same({}, decoded({ marks = t:head(0) }))
    support.raises("usage", "no `time`", storage.saved, t:group("a"), "a.pftrace")
  end)
end)
