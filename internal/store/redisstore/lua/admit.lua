-- Claims keys and stores events. Takes any number of admitArgs.
-- Returns 'each', and then for each 'ok', 'full' or 'unknown_path', and an admitResult.
local oldest, in_flight -- read for the first new event
local copied, admitted, claimed, orphaned = {}, {}, {}, {}

local calls, keys, event_keys = merged_calls(), {}, {}
for i, a in ipairs(calls) do event_keys[i], keys[2 * i - 1], keys[2 * i] = event_prefix .. a.serial, a.key, a.conflict_key end
local holders, any_stored = read_holders(keys), redis.call('EXISTS', unpack(event_keys)) > 0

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

local function refusal(a)
  if meta.undelivered + math.max(0, meta.dead - a.max_dead) >= a.max_pending or meta.bytes + a.size > a.max_bytes then
    return 'full'
  end
  if (meta.unrouted * 10 >= a.max_pending or meta.unrouted_bytes * 10 >= a.max_bytes)
      and redis.call('SISMEMBER', base .. 'paths', a.path) == 0 then
    return 'unknown_path'
  end
end

-- Follows the comment on store.Admitted.Queue.
local function estimate(start_every, behind)
  local queue = math.max(0, next_start(start_every) - now)
  if not behind then return queue end
  if start_every > 0 then
    flush()
    local backing_off = math.min(redis.call('ZCOUNT', due, '(' .. stamp(now), '+inf'), MAX_BACKING_OFF)
    queue = queue + (redis.call('ZCARD', due) - backing_off) * start_every
  end
  return math.max(now - oldest, queue)
end

-- Starts a pending event or queues it, and returns the admitResult.
local function schedule(a)
  if not in_flight then oldest, in_flight = earliest(due), redis.call('ZCARD', leases) end
  local behind, open = oldest ~= nil and oldest <= now, breaker_open(a.threshold)
  if a.start and not (paused or open or behind) and next_start(a.start_every) <= now and in_flight < most_in_flight(a) then
    a.state, in_flight, meta.last_start = 'delivering', in_flight + 1, now
    add('leases', stamp(now + a.lease), a.serial)
    return {started = true}
  end
  local prospects = {blocked = paused or open and (behind or meta.probe_at > now), queue = estimate(a.start_every, behind)}
  a.due, oldest = now, math.min(oldest or now, now)
  add('due', stamp(now), a.serial)
  return prospects
end

local function admit(a)
  local serial, holder = a.serial, a.claims and holders[a.key]
  local earlier = (any_stored or admitted[serial]) and load(serial)
  if earlier or serial_of(holder) == serial then
    -- This very command has run before.
    return 'ok', {started = earlier and earlier.state == 'delivering' and earlier.token == a.token}
  end
  local held = checked(a.key, holder) or a.claims and checked(a.conflict_key, replayed(holders[a.conflict_key]))
  if held then
    if not is_delivered(held) then copied[#copied + 1] = serial_of(held) end
    return 'ok', {holder = held}
  end
  local refused = refusal(a)
  if refused then return refused end

  local prospects
  if a.state == 'pending' then
    prospects = schedule(a)
  elseif failed(a.state) then
    a.due = now
    add(SCHEDULES[a.task], stamp(now), serial)
  end
  -- The arguments have a status's fields under the same names.
  put(serial, a, 'envelope', a.envelope, 'progress', a.progress, 'body', a.body)
  if a.superseded then put(serial, a, 'superseded', 1) end
  if a.claims then holders[a.key], claimed[#claimed + 1], claimed[#claimed + 2] = a.holder, holder_prefix .. a.key, a.holder end
  index('keys', a.key_tag .. serial, 1)
  account(serial, a, 1)
  admitted[serial] = true
  return 'ok', prospects
end

local answers = {'each'}
for _, a in ipairs(calls) do
  local word, result = admit(a)
  answers[#answers + 1] = word
  append_result(answers, result or {})
end
if #claimed > 0 then redis.call('MSET', unpack(claimed)) end
-- Not before, or this would let new events into a full Redis.
if next(admitted) then save() else allow_when_full() end
for key, serial in pairs(orphaned) do redis.call('SET', holder_prefix .. key, serial) end
for _, serial in ipairs(copied) do
  local e = load(serial)
  if e and not e.copied then
    e.copied = true
    put(serial, e)
  end
end
return answers
