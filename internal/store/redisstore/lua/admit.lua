-- Claims slots and stores events.
-- Returns for each {'held', holder}, {'full'}, {'unknown_path'} or {'ok', started, blocked, queue}.
local DELIVERED_FLAG_AT = 53
local oldest, running = earliest(due), redis.call('ZCARD', leases)
local admitted, queued, copied = 0, 0, {}

local function serial_of(holder) return string.sub(holder, 1, SERIAL_LEN) end
local function is_delivered(holder) return string.byte(holder, DELIVERED_FLAG_AT) == 1 end

-- Returns the holder of a conflict's slot, if that conflict has been replayed.
local function replayed(side)
  if not side or is_delivered(side) then return side end
  local cause = redis.call('HGET', event_key(serial_of(side)), 'cause')
  return cause and cause ~= 'conflict' and side
end

local function admit()
  local serial, state, cause, token, slot, side_slot, holder, key_tag, path, size, start, claims = texts(12)
  local lease, max_pending, max_dead, max_bytes, concurrency, start_every, threshold = numbers()
  local envelope, progress, body = texts(3)
  local key = event_key(serial)

  local slots = claims == '1' and redis.call('MGET', slot_key(slot), slot_key(side_slot)) or {}
  local stored = redis.call('HMGET', key, 'state', 'token')
  if stored[1] or slots[1] and serial_of(slots[1]) == serial then
    -- This very command has run before.
    return {'ok', stored[1] == 'delivering' and stored[2] == token and 1 or 0, 0, 0}
  end
  local held = slots[1] or replayed(slots[2])
  if held then
    if not is_delivered(held) then copied[#copied + 1] = event_key(serial_of(held)) end
    return {'held', held}
  end

  local bytes = tonumber(size)
  if meta.live + math.max(0, meta.dead - max_dead) >= max_pending or meta.bytes + bytes > max_bytes then
    return {'full'}
  end
  if (meta.unrouted * 10 >= max_pending or meta.unrouted_bytes * 10 >= max_bytes)
      and redis.call('SISMEMBER', base .. 'paths', path) == 0 then
    return {'unknown_path'}
  end

  local blocked, queue, due_at = false, 0, '0'
  if state == 'pending' then
    local behind = oldest ~= nil and oldest <= now
    local open = breaker_open(threshold)
    if start == '1' and not (meta.paused or open or behind) and next_start(start_every) <= now and running < concurrency then
      state, running, meta.last_start = 'delivering', running + 1, now
      add('leases', stamp(now + lease), serial)
    else
      blocked = meta.paused or open and (behind or meta.probe_at > now)
      queue = math.max(0, next_start(start_every) - now)
      if behind then
        local ahead = start_every > 0 and redis.call('ZCOUNT', due, '-inf', now) + queued or 0
        queue = math.max(now - oldest, queue + ahead * start_every)
      end
      due_at, oldest, queued = stamp(now), math.min(oldest or now, now), queued + 1
      add('due', due_at, serial)
    end
  elseif state == 'dead' or state == 'triaging' then
    due_at = stamp(now)
    add('chores', due_at, serial)
  end
  if claims == '1' then redis.call('SET', slot_key(slot), holder) end
  redis.call('HSET', key, 'envelope', envelope, 'progress', progress, 'body', body, 'state', state, 'cause', cause,
    'token', token, 'slot', slot, 'due', due_at, 'size', size, 'copied', '0', 'key_tag', key_tag)
  index('keys', key_tag .. serial, 1)
  account(serial, state, cause, bytes, false, 1)
  admitted = admitted + 1
  return {'ok', state == 'delivering' and 1 or 0, blocked and 1 or 0, queue}
end

local replies = each(admit)
if admitted > 0 then save() end
-- Last, or this would let new events into a full Redis.
for _, key in ipairs(copied) do
  if redis.call('HGET', key, 'copied') == '0' then
    allow_when_full()
    redis.call('HSET', key, 'copied', '1')
  end
end
return replies
