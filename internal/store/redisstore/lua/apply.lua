-- Replaces events' status and progress.
-- Returns for each {'not_found'}, {'stale'}, {'slot_taken'} or {'ok', forgotten, scheduled}.
local KEEP, RELEASE, CLAIM = '0', '1', '2'
local SERIAL_END = tostring(SERIAL_LEN - 1)
local applied, changed, known_paths = {}, {}, {}
local history = {may_trim = 0}

local function holder_of(slot) return redis.call('GETRANGE', slot, '0', SERIAL_END) end

-- Follows retrypolicy.Breaker.Observe.
local function observe(serial, signal, threshold, cooldown, down_cooldown)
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

local function remember_path(path)
  if known_paths[path] then return end
  known_paths[path] = true
  local paths = base .. 'paths'
  if redis.call('SISMEMBER', paths, path) == 1 then return end
  if redis.call('SCARD', paths) >= MAX_KNOWN_PATHS then redis.call('SPOP', paths) end
  redis.call('SADD', paths, path)
end

local function delete(serial, key_tag)
  redis.call('DEL', event_key(serial))
  index('keys', key_tag .. serial, -1)
end

local function trim_history()
  while history.may_trim > 0 do
    flush()
    local excess = math.max(redis.call('ZCARD', base .. 'history') - history.max, meta.history_bytes > history.max_bytes and 1 or 0)
    excess = math.min(excess, history.may_trim, MAX_TRIM)
    local victims = excess > 0 and redis.call('ZRANGE', base .. 'history', 0, excess - 1) or {}
    if #victims == 0 then return end
    history.may_trim = history.may_trim - #victims
    for _, victim in ipairs(victims) do
      local e = redis.call('HMGET', event_key(victim), 'state', 'size', 'key_tag')
      if e[1] then
        account(victim, e[1], '', tonumber(e[2]), false, -1)
        delete(victim, e[3])
      else
        remove('history', victim)
      end
    end
  end
end

local function apply()
  local serial, expect, token, state, cause, slot, holder, path, tries, unrouted, action, window_ms, forget, signal = texts(14)
  local delay, max_history, max_history_bytes, threshold, cooldown, down_cooldown = numbers()
  local progress, review = texts(2)
  local key, own_slot = event_key(serial), slot_key(slot)

  local old = redis.call('HMGET', key, 'state', 'cause', 'token', 'slot', 'size', 'unrouted', 'copied', 'key_tag')
  if not old[1] then return {'not_found'} end
  if old[3] == token then return {'ok', 0, 1} end -- this very command has run before
  if old[3] ~= expect then return {'stale'} end
  local held_by = holder_of(own_slot)
  if action == CLAIM and held_by ~= '' and held_by ~= serial then return {'slot_taken'} end

  if #applied == 0 then allow_when_full() end
  if changed[serial] then flush() end
  changed[serial] = true
  local size = tonumber(old[5])
  remove(old[1] == 'delivering' and 'leases' or old[1] == 'pending' and 'due' or 'chores', serial)
  account(serial, old[1], old[2], size, old[6] == '1', -1)
  observe(serial, signal, threshold, cooldown, down_cooldown)

  forget = forget == '1' and old[7] == '0'
  if forget or action == RELEASE then
    if held_by == serial then redis.call('DEL', own_slot) end
  elseif action == CLAIM then
    redis.call('SET', own_slot, holder)
    if old[4] ~= slot and holder_of(slot_key(old[4])) == serial then redis.call('PEXPIRE', slot_key(old[4]), window_ms) end
  elseif action == KEEP and finished(state) and (held_by == serial or held_by == '' and state == 'delivered') then
    redis.call('SET', own_slot, holder, 'PX', window_ms)
  end
  if state == 'delivered' then remember_path(path) end
  if review ~= '' then
    redis.call('ZADD', base .. 'reviews', 0, review)
    redis.call('ZREMRANGEBYRANK', base .. 'reviews', 0, -MAX_REVIEWS - 1)
  end

  if forget or finished(state) and (max_history == 0 or size > max_history_bytes) then
    delete(serial, old[8])
  else
    local due_at = '0'
    if delay ~= NEVER then
      due_at = stamp(now + delay)
      add(state == 'pending' and 'due' or 'chores', due_at, serial)
    end
    redis.call('HSET', key, 'state', state, 'cause', cause, 'token', token, 'slot', slot, 'due', due_at,
      'tries', tries, 'unrouted', unrouted, 'expired', '0', 'progress', progress)
    account(serial, state, cause, size, unrouted == '1', 1)
  end
  if finished(state) then
    history.may_trim, history.max, history.max_bytes = history.may_trim + MAX_TRIM, max_history, max_history_bytes
  end
  applied[#applied + 1] = {'ok', forget and 1 or 0}
  return applied[#applied]
end

local replies = each(apply)
if #applied > 0 then
  trim_history()
  save()
  local scheduled = redis.call('EXISTS', due)
  for _, reply in ipairs(applied) do reply[3] = scheduled end
end
return replies
