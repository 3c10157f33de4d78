-- Replaces an event's status and progress.
-- Returns {'not_found'}, {'stale'}, {'slot_taken'} or {'ok', forgotten, scheduled}.
local serial, expect, token, state, cause, slot, holder, path = text(), text(), text(), text(), text(), text(), text(), text()
local tries, unrouted, delay, action, window_ms, forget, signal = number(), flag(), number(), number(), number(), flag(), text()
local max_history, max_history_bytes, threshold, cooldown, down_cooldown = number(), number(), number(), number(), number()
local progress, review = text(), text()
local KEEP, RELEASE, CLAIM = 0, 1, 2

local old = redis.call('HMGET', event_key(serial), 'state', 'cause', 'token', 'slot', 'size', 'unrouted', 'copied', 'key_tag')
if not old[1] then return {'not_found'} end
if old[3] == token then return {'ok', 0, 1} end -- this very command has run before
if old[3] ~= expect then return {'stale'} end

local function holder_of(name) return redis.call('GETRANGE', slot_key(name), 0, #serial - 1) end
local held_by = holder_of(slot)
if action == CLAIM and held_by ~= '' and held_by ~= serial then return {'slot_taken'} end

local function delete(victim, key_tag)
  redis.call('DEL', event_key(victim))
  index('keys', key_tag .. victim, -1)
end

-- Follows retrypolicy.Breaker.Observe.
local function observe()
  local probe = meta.probe == serial
  if probe then meta.probe = '' end
  if threshold > 0 and (signal == '' or meta.probe_at > 0 and not probe) then return end
  if threshold == 0 or signal == 'healthy' then
    meta.tripped, meta.probe_at = '', 0
    return
  end
  if meta.probe_at == 0 then
    if not string.find(meta.tripped, serial .. ' ', 1, true) then meta.tripped = meta.tripped .. serial .. ' ' end
    if #meta.tripped / (#serial + 1) < threshold then return end
  end
  meta.tripped, meta.probe_at = '', now + (signal == 'down' and down_cooldown or cooldown)
end

local function remember_path()
  local paths = base .. 'paths'
  if redis.call('SISMEMBER', paths, path) == 1 then return end
  if redis.call('SCARD', paths) >= MAX_KNOWN_PATHS then redis.call('SPOP', paths) end
  redis.call('SADD', paths, path)
end

local function trim_history()
  for _ = 1, MAX_TRIM do
    if meta.history_bytes <= max_history_bytes and redis.call('ZCARD', base .. 'history') <= max_history then return end
    local victim = redis.call('ZPOPMIN', base .. 'history')[1]
    if not victim then return end
    local e = redis.call('HMGET', event_key(victim), 'state', 'size', 'key_tag')
    if e[1] then
      account(victim, e[1], '', tonumber(e[2]), false, -1)
      delete(victim, e[3])
    end
  end
end

-- The first write is a removal, so this runs on a full Redis too.
local size = tonumber(old[5])
redis.call('ZREM', old[1] == 'delivering' and leases or old[1] == 'pending' and due or chores, serial)
account(serial, old[1], old[2], size, old[6] == '1', -1)
observe()

forget = forget and old[7] == '0'
if forget or action == RELEASE then
  if held_by == serial then redis.call('DEL', slot_key(slot)) end
elseif action == CLAIM then
  redis.call('SET', slot_key(slot), holder)
  if old[4] ~= slot and holder_of(old[4]) == serial then redis.call('PEXPIRE', slot_key(old[4]), window_ms) end
elseif action == KEEP and finished(state) and (held_by == serial or held_by == '' and state == 'delivered') then
  redis.call('SET', slot_key(slot), holder, 'PX', window_ms)
end
if state == 'delivered' then remember_path() end
if review ~= '' then
  redis.call('ZADD', base .. 'reviews', 0, review)
  redis.call('ZREMRANGEBYRANK', base .. 'reviews', 0, -MAX_REVIEWS - 1)
end

if forget or finished(state) and (max_history == 0 or size > max_history_bytes) then
  delete(serial, old[8])
else
  local due_at = 0
  if delay ~= NEVER then
    due_at = now + delay
    redis.call('ZADD', state == 'pending' and due or chores, due_at, serial)
  end
  redis.call('HSET', event_key(serial), 'state', state, 'cause', cause, 'token', token, 'slot', slot, 'due', due_at,
    'tries', tries, 'unrouted', unrouted and 1 or 0, 'expired', 0, 'progress', progress)
  account(serial, state, cause, size, unrouted, 1)
end
if finished(state) then trim_history() end
save_meta()
return {'ok', forget and 1 or 0, redis.call('EXISTS', due)}
