-- Replaces events' status and progress. Takes any number of applyArgs.
-- Returns 'each', and then for each 'ok', 'not_found', 'stale' or 'key_taken', and an applyResult.
local changed, known_paths = {}, {}

local calls, keys = merged_calls(), {}
for i, a in ipairs(calls) do keys[i] = a.key end
local holders = read_holders(keys)

local function hold(a, ...)
  holders[a.key] = a.holder
  redis.call('SET', holder_prefix .. a.key, a.holder, ...)
end

-- Returns the serial of the event that holds a's key. See store.Change.Released.
local function holding_serial(a)
  local holder = holders[a.key]
  local serial = serial_of(holder)
  if serial and serial ~= a.serial and not a.released and (#holder < HOLDER_DELIVERED_AT or string.find(serial, '[^%l%d]')) then return a.serial end
  return serial
end

local function change_key(a, e, held_by, forget)
  if forget or a.key_action == RELEASE_KEY then
    if held_by == a.serial then
      holders[a.key] = false
      redis.call('DEL', holder_prefix .. a.key)
    end
  elseif a.key_action == CLAIM_KEY then
    hold(a)
    local former = holder_prefix .. e.key
    if e.key ~= a.key and serial_of(redis.call('GET', former)) == a.serial then redis.call('PEXPIRE', former, a.window_ms) end
  elseif a.key_action == KEEP_KEY and finished(a.state) and (held_by == a.serial or not held_by and a.state == 'delivered') then
    hold(a, 'PX', a.window_ms)
    if a.bare_holder ~= '' then keep_reply(a) end
  end
end

-- Follows retrypolicy.Breaker.Observe.
local function observe(a)
  local probe = meta.probe == a.serial
  if probe then meta.probe = '' end
  if a.threshold > 0 and (a.signal == '' or meta.probe_at > 0 and not probe) then return end
  if a.threshold == 0 or a.signal == 'healthy' then
    meta.tripped, meta.probe_at = '', 0
    return
  end
  if meta.probe_at == 0 then
    if not string.find(meta.tripped, a.serial .. ' ', 1, true) then meta.tripped = meta.tripped .. a.serial .. ' ' end
    if #meta.tripped / (SERIAL_LEN + 1) < a.threshold then return end
  end
  meta.tripped, meta.probe_at = '', now + (a.signal == 'down' and a.down_cooldown or a.cooldown)
end

local function remember_path(path)
  if known_paths[path] then return end
  known_paths[path] = true
  local paths = base .. 'paths'
  if redis.call('SISMEMBER', paths, path) == 1 then return end
  if redis.call('SCARD', paths) >= MAX_KNOWN_PATHS then redis.call('SPOP', paths) end
  redis.call('SADD', paths, path)
end

local function unschedule(serial, e)
  if failed(e.state) then
    for task = TRIAGE_TASK, ON_FAILURE_TASK do remove(SCHEDULES[task], serial) end
  elseif e.state == 'running' then
    remove('busy', serial)
  else
    remove(e.state == 'delivering' and 'leases' or 'due', serial)
  end
end

-- Returns an applyResult's fields, or nil and a refusal.
local function apply(a)
  local serial = a.serial
  local e = load(serial)
  if not e then return nil, 'not_found' end
  if e.token == a.token then return {scheduled = true} end -- this very command has run before
  if e.token ~= a.expect then return nil, 'stale' end
  local held_by = holding_serial(a)
  if a.key_action == CLAIM_KEY and held_by and held_by ~= serial then return nil, 'key_taken' end

  if changed[serial] then flush() end
  changed[serial], a.applied = true, true
  unschedule(serial, e)
  account(serial, e, -1)
  observe(a)
  local forget = a.forget and not e.copied
  change_key(a, e, held_by, forget)
  if a.state == 'delivered' or a.state == 'running' then remember_path(a.path) end
  if a.review ~= '' then
    redis.call('ZADD', base .. 'reviews', 0, a.review)
    redis.call('ZREMRANGEBYRANK', base .. 'reviews', 0, -MAX_REVIEWS - 1)
  end

  if forget or finished(a.state) and (a.max_history == 0 or e.size > a.max_history_bytes) then
    redis.call('DEL', event_prefix .. serial)
    remove('keys', e.key_tag .. serial)
    return {forgotten = forget}
  end
  e.state, e.cause, e.token, e.key, e.attempt_count, e.unrouted = a.state, a.cause, a.token, a.key, a.attempt_count, a.unrouted
  e.due, e.expired = 0, false
  if a.delay ~= NEVER then
    e.due = now + a.delay
    add(SCHEDULES[a.task], stamp(e.due), serial)
  end
  if a.busy then index('busy', serial, 1) end
  put(serial, e, 'progress', a.progress)
  account(serial, e, 1)
  return {}
end

-- Marks the failed events under a key, and takes them out of the index so that it is done once.
local function supersede(key, except)
  for _, member in ipairs(redis.call('ZRANGEBYLEX', base .. 'failed', '[' .. key, '(' .. key .. '~')) do
    local serial = string.sub(member, -SERIAL_LEN)
    if serial ~= except then
      local e = load(serial)
      if e and failed(e.state) then put(serial, e, 'superseded', 1) end
      redis.call('ZREM', base .. 'failed', member)
    end
  end
end

local function trim_history(limits, most)
  while most > 0 do
    flush()
    local excess = math.max(redis.call('ZCARD', base .. 'history') - limits.max_history, meta.history_bytes > limits.max_history_bytes and 1 or 0)
    excess = math.min(excess, most, MAX_TRIM)
    local victims = excess > 0 and redis.call('ZRANGE', base .. 'history', '0', excess - 1) or {}
    if #victims == 0 then return end
    most = most - #victims
    local names = {}
    for i, victim in ipairs(victims) do
      names[i] = event_prefix .. victim
      local e = load(victim)
      if e then
        account(victim, e, -1)
        remove('keys', e.key_tag .. victim)
      else
        remove('history', victim)
      end
    end
    redis.call('DEL', unpack(names))
  end
end

-- Does what follows from the events that have finished.
local function tidy()
  local may_trim, limits, any_failed = 0, nil, nil
  for _, a in ipairs(calls) do
    if a.applied and finished(a.state) then
      if not limits then
        flush()
        any_failed = redis.call('EXISTS', base .. 'failed') == 1
      end
      may_trim, limits = may_trim + MAX_TRIM, a
      if any_failed and a.conflict_key ~= '' then
        supersede(a.key)
        supersede(a.conflict_key)
        if a.contested_key ~= '' then supersede(a.contested_key, serial_of(read_holders{a.contested_key}[a.contested_key])) end
      end
    end
  end
  if not limits then return end
  trim_history(limits, may_trim)
  trim_replies(limits.max_reply_bytes, may_trim)
end

allow_when_full()
for _, a in ipairs(calls) do a.result, a.refusal = apply(a) end
local scheduled = false
if next(changed) then
  tidy()
  save()
  scheduled = redis.call('EXISTS', due) == 1
end
local answers = {'each'}
for _, a in ipairs(calls) do
  if a.applied then a.result.scheduled = scheduled end
  answers[#answers + 1] = a.refusal or 'ok'
  append_result(answers, a.result or {})
end
return answers
