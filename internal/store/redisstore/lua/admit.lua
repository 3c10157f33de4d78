-- Claims slots and stores events.
-- Returns for each {'held', holder}, {'full'}, {'unknown_path'} or {'ok', started, blocked, queue}.
local DELIVERED_FLAG_AT = 53
local oldest, running = earliest(due), redis.call('ZCARD', leases)
local queued, copied, admitted, claimed = 0, {}, {}, {}

local steps, slot_names, event_keys = steps_of(5, '<sssssssc16BBdddddddd'), {}, {}
for i, step in ipairs(steps) do event_keys[i], slot_names[2 * i - 1], slot_names[2 * i] = event_key(step[1]), step[2], step[3] end
local holders, any_stored = read_slots(slot_names), redis.call('EXISTS', unpack(event_keys)) > 0

local function is_delivered(holder) return string.byte(holder, DELIVERED_FLAG_AT) == 1 end

-- Returns the holder of a conflict's slot, if that conflict has been replayed.
local function replayed(side)
  if not side or is_delivered(side) then return side end
  local conflict = load(event_key(serial_of(side)))
  return conflict and conflict.cause ~= 'conflict' and side
end

-- The arguments after the one at `at` are the holder, the envelope, the progress and the body.
local function admit(serial, slot, side_slot, state, cause, token, key_tag, path, start, claims, size,
    lease, max_pending, max_dead, max_bytes, concurrency, start_every, threshold, at)
  local key, holder = event_key(serial), claims == 1 and holders[slot]
  local earlier = (any_stored or admitted[serial]) and load(key)
  if earlier or serial_of(holder) == serial then
    -- This very command has run before.
    return {'ok', earlier and earlier.state == 'delivering' and earlier.token == token and 1 or 0, 0, 0}
  end
  local held = holder or claims == 1 and replayed(holders[side_slot])
  if held then
    if not is_delivered(held) then copied[#copied + 1] = event_key(serial_of(held)) end
    return {'held', held}
  end

  if meta.live + math.max(0, meta.dead - max_dead) >= max_pending or meta.bytes + size > max_bytes then
    return {'full'}
  end
  if (meta.unrouted * 10 >= max_pending or meta.unrouted_bytes * 10 >= max_bytes)
      and redis.call('SISMEMBER', base .. 'paths', path) == 0 then
    return {'unknown_path'}
  end

  local blocked, queue, due_at = false, 0, 0
  if state == 'pending' then
    local behind = oldest ~= nil and oldest <= now
    local open = breaker_open(threshold)
    if start == 1 and not (meta.paused or open or behind) and next_start(start_every) <= now and running < concurrency then
      state, running, meta.last_start = 'delivering', running + 1, now
      add('leases', stamp(now + lease), serial)
    else
      blocked = meta.paused or open and (behind or meta.probe_at > now)
      queue = math.max(0, next_start(start_every) - now)
      if behind then
        local ahead = start_every > 0 and redis.call('ZCOUNT', due, '-inf', now) + queued or 0
        queue = math.max(now - oldest, queue + ahead * start_every)
      end
      due_at, oldest, queued = now, math.min(oldest or now, now), queued + 1
      add('due', stamp(now), serial)
    end
  elseif state == 'dead' or state == 'triaging' then
    due_at = now
    add('chores', stamp(now), serial)
  end
  local e = {state = state, cause = cause, token = token, slot = slot, key_tag = key_tag, due = due_at, size = size,
    tries = 0, unrouted = 0, copied = 0, expired = 0}
  put(key, e, 'envelope', ARGV[at + 2], 'progress', ARGV[at + 3], 'body', ARGV[at + 4])
  if claims == 1 then holders[slot], claimed[#claimed + 1], claimed[#claimed + 2] = ARGV[at + 1], slot_key(slot), ARGV[at + 1] end
  index('keys', key_tag .. serial, 1)
  account(serial, e, 1)
  admitted[serial] = true
  return {'ok', state == 'delivering' and 1 or 0, blocked and 1 or 0, queue}
end

local replies = each(steps, admit)
if #claimed > 0 then redis.call('MSET', unpack(claimed)) end
-- Not before, or this would let new events into a full Redis.
if next(admitted) then save() else allow_when_full() end
for _, key in ipairs(copied) do
  local e = load(key)
  if e and e.copied == 0 then
    e.copied = 1
    put(key, e)
  end
end
return replies
