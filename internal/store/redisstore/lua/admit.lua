-- Claims a slot and stores an event.
-- Returns {'held', holder}, {'full'}, {'unknown_path'} or {'ok', started, blocked, queue}.
local serial, state, cause, token, slot, holder, key_tag, path = text(), text(), text(), text(), text(), text(), text(), text()
local size, start, side_slot, claims = number(), flag(), text(), flag()
local lease, max_pending, max_dead, max_bytes = number(), number(), number(), number()
local concurrency, start_every, threshold = number(), number(), number()
local envelope, progress, body = text(), text(), text()

local held = claims and redis.call('GET', slot_key(slot))
local held_by = held and string.sub(held, 1, #serial)
local stored = redis.call('HMGET', event_key(serial), 'state', 'token')
if stored[1] or held_by == serial then
  -- This very command has run before.
  return {'ok', stored[1] == 'delivering' and stored[2] == token and 1 or 0, 0, 0}
end
local side = claims and not held and redis.call('GET', slot_key(side_slot))
if side then
  local DELIVERED_FLAG_AT = 53
  local side_by = string.sub(side, 1, #serial)
  local side_cause = redis.call('HGET', event_key(side_by), 'cause')
  if string.byte(side, DELIVERED_FLAG_AT) == 1 or side_cause and side_cause ~= 'conflict' then held, held_by = side, side_by end
end
if held then
  if redis.call('HGET', event_key(held_by), 'copied') == '0' then
    allow_when_full()
    redis.call('HSET', event_key(held_by), 'copied', 1)
  end
  return {'held', held}
end

if meta.live + math.max(0, meta.dead - max_dead) >= max_pending or meta.bytes + size > max_bytes then
  return {'full'}
end
if (meta.unrouted * 10 >= max_pending or meta.unrouted_bytes * 10 >= max_bytes)
    and redis.call('SISMEMBER', base .. 'paths', path) == 0 then
  return {'unknown_path'}
end

if claims then redis.call('SET', slot_key(slot), holder) end
local blocked, queue, due_at = false, 0, 0
if state == 'pending' then
  local oldest = earliest(due)
  local behind = oldest ~= nil and oldest <= now
  local open = breaker_open(threshold)
  if start and not (meta.paused or open or behind) and next_start(start_every) <= now
      and redis.call('ZCARD', leases) < concurrency then
    state = 'delivering'
    meta.last_start = now
    redis.call('ZADD', leases, now + lease, serial)
  else
    blocked = meta.paused or open and (behind or meta.probe_at > now)
    queue = math.max(0, next_start(start_every) - now)
    if behind then
      queue = math.max(now - oldest, queue + redis.call('ZCOUNT', due, '-inf', now) * start_every)
    end
    due_at = now
    redis.call('ZADD', due, now, serial)
  end
elseif state == 'dead' or state == 'triaging' then
  due_at = now
  redis.call('ZADD', chores, now, serial)
end
redis.call('HSET', event_key(serial), 'state', state, 'cause', cause, 'token', token, 'slot', slot, 'due', due_at,
  'size', size, 'copied', 0, 'key_tag', key_tag, 'envelope', envelope, 'progress', progress, 'body', body)
index('keys', key_tag .. serial, 1)
account(serial, state, cause, size, false, 1)
save_meta()
return {'ok', state == 'delivering' and 1 or 0, blocked and 1 or 0, queue}
