-- Claims keys and stores events on one route. Its steps are in `admission`, at the end, and take admitArgs.
local holders, taken, copied, claimed, orphaned = {}, {}, {}, {}, {}
local any_stored, any_new = false, false
local oldest -- when the longest due event was, or false; read for the first new event

-- Reads what the other steps need to know of some calls.
local function look_up(calls)
  local keys, event_keys = {}, {}
  for i, a in ipairs(calls) do event_keys[i], keys[2 * i - 1], keys[2 * i] = event_prefix .. a.serial, a.key, a.conflict_key end
  for key, holder in pairs(read_holders(keys)) do holders[key] = holder end
  any_stored = any_stored or redis.call('EXISTS', unpack(event_keys)) > 0
end

-- Returns the holder of a conflict's key, if that conflict has been replayed.
local function replayed(holder)
  if not holder or is_delivered(holder) then return holder end
  local conflict = load(serial_of(holder))
  return conflict and conflict.cause ~= 'conflict' and holder
end

-- A key that doesn't expire belongs to an unfinished event that names it. If damage has broken
-- that tie, the holder is cut down to its serial, which Go takes for damaged.
local function checked(key, holder)
  if not holder or is_delivered(holder) then return holder end
  local e = load(serial_of(holder))
  if e and e.key == key and not finished(e.state) or redis.call('PTTL', holder_prefix .. key) ~= -1 then return holder end
  orphaned[key] = serial_of(holder)
  return orphaned[key]
end

-- Returns an admitResult if the route has the event itself, or a holder of its key.
local function recognize(a)
  local serial = a.serial
  local holder = a.claims and (taken[a.key] or holders[a.key])
  local earlier = (any_stored or taken[serial]) and load(serial)
  if earlier or serial_of(holder) == serial then
    -- This very command has run before.
    return {started = earlier and earlier.state == 'delivering' and earlier.token == a.token}
  end
  local conflict = a.claims and holders[a.conflict_key]
  if not holder and not conflict then return nil end
  local held = taken[a.key] or checked(a.key, holder) or checked(a.conflict_key, replayed(conflict))
  if not held then return nil end
  if not is_delivered(held) then copied[#copied + 1] = serial_of(held) end
  return {holder = held}
end

-- Counts as stored so many more events and bytes.
local function refusal(a, events, bytes)
  if meta.undelivered + events + math.max(0, meta.dead - limits.max_dead) >= limits.max_pending or meta.bytes + bytes + a.size > limits.max_bytes then
    return 'full'
  end
  if (meta.unrouted * 10 >= limits.max_pending or meta.unrouted_bytes * 10 >= limits.max_bytes)
      and redis.call('SISMEMBER', base .. 'paths', a.path) == 0 then
    return 'unknown_path'
  end
end

-- Has later calls find the event's key taken.
local function reserve(a)
  taken[a.serial] = true
  if a.claims then taken[a.key] = a.holder end
end

-- Follows the comment on store.Admitted.Queue.
local function estimate(behind)
  local queue = math.max(0, next_start() - now)
  if not behind then return queue end
  if start_every > 0 then
    flush()
    local backing_off = math.min(redis.call('ZCOUNT', due, '(' .. stamp(now), '+inf'), MAX_BACKING_OFF)
    queue = queue + (redis.call('ZCARD', due) - backing_off) * start_every
  end
  return math.max(now - oldest, queue)
end

-- Starts a pending event, parks it or makes it due, and returns the admitResult.
local function schedule(a)
  if oldest == nil then oldest = earliest(due) or false end
  local lane, behind, open = lane_of(a.path), oldest and oldest <= now, breaker_open(meta)
  local parks = must_park(lane)
  if a.start and not (paused or open or behind or parks) and next_start() <= now and free_workers() > 0 then
    a.state, in_flight, meta.last_start = 'delivering', in_flight + 1, now
    add('leases', stamp(now + limits.lease), a.serial)
    return {started = true}
  end
  local prospects = {blocked = paused or open and (behind or meta.probe_at > now), queue = estimate(behind)}
  a.due = now
  if not parks then
    oldest = math.min(oldest or now, now)
    add('due', stamp(now), a.serial)
    return prospects
  end
  local parked = oldest_parked(lane)
  prospects.blocked = prospects.blocked or lane.paused or breaker_open(lane) and (parked or lane_ready_at(lane) > now)
  if parked then
    local rated = start_every > 0 and redis.call('ZCARD', base .. parked_set(a.path)) * start_every or 0
    prospects.queue = math.max(prospects.queue, now - parked, rated)
  end
  park(a.serial, a, lane)
  return prospects
end

-- Has a line's first event stand back for one that comes from another store with an earlier place.
local function make_way(a)
  local serial, first = first_of(a.group)
  if not first or first.place < a.place or first.state ~= 'pending' or first.waits == BEHIND then return end
  flush()
  unschedule(serial, first)
  count_waiting(first, -1)
  first.waits = BEHIND
  count_waiting(first, 1)
  put(serial, first)
  flush()
end

local function line_prospects(first)
  local moving = first.state == 'delivering' or first.busy or first.state == 'pending' and first.waits == 0 and first.due <= now
  return {blocked = paused or not moving, queue = math.max(0, now - first.place)}
end

-- Stores an event that is new and has room, and returns the admitResult. The arguments have a status's fields under the same names.
local function enter(a)
  local serial, prospects = a.serial, {}
  flow.mixed, flow.last_path = meta.undelivered > 0 and (flow.mixed or flow.last_path ~= NO_PATH and flow.last_path ~= a.path), a.path
  if a.place > 0 then
    make_way(a)
  elseif a.group ~= '' and a.claims and not failed(a.state) and (not take_place(a) or a.gathers) and a.state == 'pending' then
    a.waits, a.due = BEHIND, now
  end
  if a.state == 'pending' and a.waits ~= BEHIND then
    prospects = schedule(a)
  elseif failed(a.state) then
    a.due = now
    add(SCHEDULES[a.task], stamp(now), serial)
  end
  if a.body then
    put(serial, a, 'envelope', a.envelope, 'progress', a.progress, 'body', a.body)
  else
    put(serial, a, 'envelope', a.envelope, 'progress', a.progress)
  end
  if a.superseded then put(serial, a, 'superseded', 1) end
  if a.claims then claimed[#claimed + 1], claimed[#claimed + 2] = holder_prefix .. a.key, a.holder end
  if a.group ~= '' then format = FORMAT end
  if a.place > 0 then stand(serial, a) end
  index('keys', a.key_tag .. serial, 1)
  account(serial, a, 1)
  any_new = true
  return a.waits == BEHIND and line_prospects(advance(a.group)) or prospects
end

-- Writes what enter has left for later. Lua can pass only so many arguments, so this follows every few hundred.
local function commit()
  if #claimed > 0 then redis.call('MSET', unpack(claimed)) end
  claimed = {}
  flush()
end

local function close()
  commit()
  -- Not before, or this would let new events into a full Redis.
  if any_new then save() else allow_when_full() end
  for key, serial in pairs(orphaned) do redis.call('SET', holder_prefix .. key, serial) end
  for _, serial in ipairs(copied) do
    local e = load(serial)
    if e and not e.copied then
      e.copied = true
      put(serial, e)
    end
  end
end

local admission = {look_up = look_up, recognize = recognize, refusal = refusal, reserve = reserve, enter = enter, commit = commit, close = close}
