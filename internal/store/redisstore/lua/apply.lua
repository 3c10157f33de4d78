-- Replaces events' status and progress.
-- Returns for each {'not_found'}, {'stale'}, {'slot_taken'} or {'ok', forgotten, scheduled}.
local KEEP, RELEASE, CLAIM = 0, 1, 2
local applied, changed, known_paths = {}, {}, {}
local history = {may_trim = 0}

local steps, slot_names = steps_of(4, '<ssssssssc16BBdddddddd'), {}
for i, step in ipairs(steps) do slot_names[i] = step[2] end
local holders = read_slots(slot_names)

local function hold(slot, holder, ...)
  holders[slot] = holder
  redis.call('SET', slot_key(slot), holder, ...)
end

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

local function trim_history()
  while history.may_trim > 0 do
    flush()
    local excess = math.max(redis.call('ZCARD', base .. 'history') - history.max, meta.history_bytes > history.max_bytes and 1 or 0)
    excess = math.min(excess, history.may_trim, MAX_TRIM)
    local victims = excess > 0 and redis.call('ZRANGE', base .. 'history', 0, excess - 1) or {}
    if #victims == 0 then return end
    history.may_trim = history.may_trim - #victims
    local keys = {}
    for i, victim in ipairs(victims) do
      keys[i] = event_key(victim)
      local e = load(keys[i])
      if e then
        account(victim, e, -1)
        remove('keys', e.key_tag .. victim)
      else
        remove('history', victim)
      end
    end
    redis.call('DEL', unpack(keys))
  end
end

local function apply(serial, slot, expect, token, state, cause, signal, window_ms, path, unrouted, forget, tries, action, delay,
    max_history, max_history_bytes, threshold, cooldown, down_cooldown, at)
  local key, holder, progress, review = event_key(serial), ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]

  local e = load(key)
  if not e then return {'not_found'} end
  if e.token == token then return {'ok', 0, 1} end -- this very command has run before
  if e.token ~= expect then return {'stale'} end
  local held_by = serial_of(holders[slot])
  if action == CLAIM and held_by and held_by ~= serial then return {'slot_taken'} end

  if changed[serial] then flush() end
  changed[serial] = true
  remove(e.state == 'delivering' and 'leases' or e.state == 'pending' and 'due' or 'chores', serial)
  account(serial, e, -1)
  observe(serial, signal, threshold, cooldown, down_cooldown)

  forget = forget == 1 and e.copied == 0
  if forget or action == RELEASE then
    if held_by == serial then
      holders[slot] = false
      redis.call('DEL', slot_key(slot))
    end
  elseif action == CLAIM then
    hold(slot, holder)
    if e.slot ~= slot and serial_of(redis.call('GET', slot_key(e.slot))) == serial then redis.call('PEXPIRE', slot_key(e.slot), window_ms) end
  elseif action == KEEP and finished(state) and (held_by == serial or not held_by and state == 'delivered') then
    hold(slot, holder, 'PX', window_ms)
  end
  if state == 'delivered' then remember_path(path) end
  if review ~= '' then
    redis.call('ZADD', base .. 'reviews', 0, review)
    redis.call('ZREMRANGEBYRANK', base .. 'reviews', 0, -MAX_REVIEWS - 1)
  end

  if forget or finished(state) and (max_history == 0 or e.size > max_history_bytes) then
    redis.call('DEL', key)
    remove('keys', e.key_tag .. serial)
  else
    e.state, e.cause, e.token, e.slot, e.due, e.tries, e.unrouted, e.expired = state, cause, token, slot, 0, tries, unrouted, 0
    if delay ~= NEVER then
      e.due = now + delay
      add(state == 'pending' and 'due' or 'chores', stamp(e.due), serial)
    end
    put(key, e, 'progress', progress)
    account(serial, e, 1)
  end
  if finished(state) then
    history.may_trim, history.max, history.max_bytes = history.may_trim + MAX_TRIM, max_history, max_history_bytes
  end
  applied[#applied + 1] = {'ok', forget and 1 or 0}
  return applied[#applied]
end

allow_when_full()
local replies = each(steps, apply)
if #applied > 0 then
  trim_history()
  save()
  local scheduled = redis.call('EXISTS', due)
  for _, reply in ipairs(applied) do reply[3] = scheduled end
end
return replies
