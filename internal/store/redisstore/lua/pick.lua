-- For lease.lua: chooses the events that start. The longest due go first, of the paths that may have an attempt. Those of other paths are parked.
local parkable = MAX_PARKING

-- A status of an earlier release has no path. The envelope has it, after a time, a key and two digests.
local function load_pending(serial)
  local e = load(serial)
  if not e or e.path ~= NO_PATH or e.waits == PARKED or e.not_a_hash then return e end
  local envelope, at = redis.call('HGET', event_prefix .. serial, 'envelope') or '', 1
  local function varint()
    local n, scale = 0, 1
    repeat
      local byte = string.byte(envelope, at) or 0
      n, scale, at = n + byte % 128 * scale, scale * 128, at + 1
    until byte < 128
    return n
  end
  varint()
  local skipped = varint() + 2 * DIGEST_LEN
  if at + skipped + DIGEST_LEN <= #envelope then e.path = string.sub(envelope, at + skipped, at + skipped + DIGEST_LEN - 1) end
  return e
end

-- A queue reads a sorted set of pending events, a page at a time.
local function queue_of(set, latest) return {set = set, latest = latest, page = {}, at = 1, more = true} end

-- Returns a queue's first event, as its status with `serial` and `queue`.
local function peek(queue, page_size)
  while not queue.first do
    if not queue.page[queue.at] then
      if not queue.more then return nil end
      flush()
      queue.page, queue.at = redis.call('ZRANGEBYSCORE', base .. queue.set, '-inf', queue.latest, 'LIMIT', 0, page_size), 1
      queue.more = #queue.page == page_size
    else
      local serial = queue.page[queue.at]
      local e = load_pending(serial)
      queue.at = queue.at + 1
      -- An instance of an earlier release cuts a status short when it notes a copy.
      if e and e.waits == 0 and queue.set ~= 'due' and not redis.call('ZSCORE', due, serial) then e.waits = PARKED end
      if e and e.state == 'pending' and e.waits == (queue.set == 'due' and 0 or PARKED) then
        e.serial, e.queue, queue.first = serial, queue, e
      else
        remove(queue.set, serial) -- an instance of an earlier release has changed it
      end
    end
  end
  return queue.first
end

-- Returns the first events of a queue, each of which stays in it.
local function candidates(queue)
  local all = {}
  while #all < PROBE_CANDIDATES and peek(queue, PROBE_CANDIDATES) do
    all[#all + 1], queue.first, queue.more = queue.first, nil, false
  end
  return all
end

local function least_tried(all)
  local best
  for _, e in ipairs(all) do
    if not best or e.attempt_count < best.attempt_count then best = e end
  end
  return best
end

local due_queue, watching = queue_of('due', stamp(now)), {}

local function look_at(lane)
  if lane.queue then return end
  lane.queue, watching[#watching + 1] = queue_of(parked_set(lane.path), '+inf'), lane
end

local function dequeue(e)
  e.queue.first = nil
  remove(e.queue.set, e.serial)
end

local function parks(e)
  local lane = lane_of(e.path)
  if not must_park(lane) then return false end
  dequeue(e)
  park(e.serial, e, lane)
  put(e.serial, e)
  look_at(lane)
  lane.queue.more, parkable = true, parkable - 1
  return true
end

-- Returns the parked event that a path would start with now.
local function next_of(lane, wanted)
  if not oldest_parked(lane) or lane_ready_at(lane) > now then return nil end
  if breaker_open(lane) or breaker_open(meta) then return least_tried(candidates(queue_of(lane.queue.set, '+inf'))) end
  return peek(lane.queue, wanted)
end

local function longest_due(wanted)
  local best
  repeat
    best = parkable > 0 and peek(due_queue, parkable < MAX_PARKING and PROBE_CANDIDATES or wanted)
  until not best or not parks(best)
  for _, lane in ipairs(watching) do
    local e = next_of(lane, wanted)
    if e and (not best or e.due < best.due) then best = e end
  end
  return best
end

-- Returns the event that tests the upstream for the route's open breaker. It prefers a path whose own is closed.
local function route_probe()
  local likely, doubtful = {}, {}
  for _, e in ipairs(candidates(due_queue)) do
    if not parks(e) then likely[#likely + 1] = e end
  end
  for _, lane in ipairs(watching) do
    local list = breaker_open(lane) and doubtful or likely
    list[#list + 1] = next_of(lane, 1)
  end
  return least_tried(likely) or least_tried(doubtful)
end

-- Resets the breakers that are off or outdated, and stops watching the paths that no longer need it. Returns whether it changed any.
local function review_lanes()
  local changed = false
  for _, lane in ipairs(watched_lanes()) do
    local parked = oldest_parked(lane)
    if troubled(lane) and (limits.threshold == 0 or not parked and lane.forget_at < now) then
      lane.tripped, lane.probe_at, lane.probe, changed = '', 0, '', true
    end
    if parked then
      look_at(lane)
    elseif not lane.paused and not troubled(lane) then
      redis.call('SREM', watched, lane.path)
      lane.watched, changed = false, true
    end
  end
  return changed
end

-- Calls start with up to `wanted` events, until that returns false. Returns when another may start, and whether any was parked.
local function start_all(wanted, start)
  local function has_room() return not paused and free_workers() > 0 and not probing(meta) end
  local function next_attempt_at() return math.max(next_start(), breaker_open(meta) and meta.probe_at or 0) end
  while wanted > 0 and has_room() and next_attempt_at() <= now do
    local e
    if breaker_open(meta) then e = route_probe() else e = longest_due(start_every > 0 and 1 or wanted) end
    if not e then break end
    dequeue(e)
    for _, breaker in ipairs{meta, lane_of(e.path)} do
      if breaker_open(breaker) then breaker.probe, breaker.probe_started = e.serial, true end
    end
    wanted, in_flight, meta.last_start = wanted - 1, in_flight + 1, now
    if not start(e.serial, e) then break end
  end
  flush()
  if not has_room() then return math.huge, parkable < MAX_PARKING end
  local next_at = earliest(due) or math.huge
  for _, lane in ipairs(watching) do
    lane.oldest = nil
    if oldest_parked(lane) then next_at = math.min(next_at, lane_ready_at(lane)) end
  end
  return math.max(next_at, next_attempt_at()), parkable < MAX_PARKING
end
