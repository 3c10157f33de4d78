-- Replaces events' status and progress. Takes any number of applyArgs.
-- Returns 'each', and then for each 'ok', 'not_found', 'stale' or 'key_taken', and an applyResult.
local changed, known_paths, ended_members = {}, {}, 0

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
    local expires = now + a.window_ms * 1000
    leave_trace(a.serial, a.trace, now, expires)
    if #a.holder > HOLDER_DELIVERED_AT + 1 then age_reply(a, now, expires) end
  end
end

local function remember_path(path)
  if known_paths[path] then return end
  known_paths[path] = true
  local paths = base .. 'paths'
  if redis.call('SISMEMBER', paths, path) == 1 then return end
  if redis.call('SCARD', paths) >= MAX_KNOWN_PATHS then redis.call('SPOP', paths) end
  redis.call('SADD', paths, path)
end

-- Follows store.Limits.StaysInLine.
local function stays_in_line(a, e)
  if a.state == 'dead' then return e.place > 0 and limits.hold_dead end
  if a.state == 'running' then return a.busy end
  return STATES[a.state] == 'undelivered'
end

-- Gives a batch's members its end, and returns how many there were.
local function end_members(a)
  flush()
  local entries = redis.call('ZRANGEBYLEX', base .. 'members', '[' .. a.serial, '(' .. a.serial .. '~')
  for _, entry in ipairs(entries) do
    local serial = string.sub(entry, -SERIAL_LEN)
    local e = load(serial)
    if e and e.state == 'gathered' then
      account(serial, e, -1)
      e.state, e.token, e.batch = a.state, a.token, ''
      put(serial, e)
      account(serial, e, 1)
      local name = holder_prefix .. e.key
      local holder = redis.call('GET', name)
      if serial_of(holder) == serial and a.frees_members then
        redis.call('DEL', name)
      elseif serial_of(holder) == serial then
        if a.state == 'delivered' and #holder >= HOLDER_DELIVERED_AT then redis.call('SETRANGE', name, HOLDER_DELIVERED_AT - 1, '\1') end
        redis.call('PEXPIRE', name, a.window_ms)
        local trace = redis.call('HGET', event_prefix .. serial, 'trace')
        if trace then leave_trace(serial, trace, now, now + a.window_ms * 1000) end
      end
    else
      remove('members', entry)
    end
  end
  flush()
  return #entries
end

local function store_status(a, e)
  local serial, joins = a.serial, false
  e.state, e.cause, e.token, e.key, e.attempt_count, e.unrouted = a.state, a.cause, a.token, a.key, a.attempt_count, a.unrouted
  e.path, e.due, e.waits = a.path, 0, 0
  if e.gathers or a.gathers or e.busy or a.busy or e.expired then e.gathers, e.busy, e.expired = a.gathers, a.busy, nil end -- else the table would grow
  if a.batch ~= '' or a.state ~= 'gathered' then e.batch = a.batch end
  if e.group ~= '' and stays_in_line(a, e) then
    joins = e.place == 0
    if joins then take_place(e) end
    if a.state == 'pending' then e.waits = BEHIND end -- until advance finds it at the front
  else
    leave_line(serial, e)
  end
  if a.delay ~= NEVER then
    e.due = now + a.delay
    if e.waits == 0 then add(SCHEDULES[a.task], stamp(e.due), serial) end
  end
  if a.busy then index('busy', serial, 1) end
  put(serial, e, 'progress', a.progress)
  if a.state == 'gathered' then put(serial, e, 'trace', a.trace) end
  if joins then stand(serial, e) end
  account(serial, e, 1)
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
  if a.new_request ~= '' then
    local size, length, at = struct.unpack('<I4I4', a.new_request)
    e.size = size
    put(serial, e, 'envelope', string.sub(a.new_request, at, at + length - 1), 'body', string.sub(a.new_request, at + length))
  end
  local forget = a.forget and not e.copied
  change_key(a, e, held_by, forget)
  if a.state == 'delivered' or a.state == 'running' then remember_path(a.path) end
  if a.review ~= '' then
    redis.call('ZADD', base .. 'reviews', 0, a.review)
    redis.call('ZREMRANGEBYRANK', base .. 'reviews', 0, -MAX_REVIEWS - 1)
  end

  if forget or finished(a.state) and (limits.max_history == 0 or e.size > limits.max_history_bytes) then
    leave_line(serial, e)
    redis.call('DEL', event_prefix .. serial)
    remove('keys', e.key_tag .. serial)
  else
    store_status(a, e)
  end
  if e.group ~= '' then advance(e.group) end
  if a.may_end_batch then ended_members = ended_members + end_members(a) end
  return {forgotten = forget}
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

-- Does what follows from the events that have finished.
local function tidy()
  local may_trim, any_failed = ended_members * MAX_TRIM, nil
  for _, a in ipairs(calls) do
    if a.applied and finished(a.state) then
      if any_failed == nil then
        flush()
        any_failed = redis.call('EXISTS', base .. 'failed') == 1
      end
      may_trim = may_trim + MAX_TRIM
      if any_failed and a.conflict_key ~= '' then
        supersede(a.key)
        supersede(a.conflict_key)
        if a.contested_key ~= '' then supersede(a.contested_key, serial_of(read_holders{a.contested_key}[a.contested_key])) end
      end
    end
  end
  if may_trim == 0 then return end
  trim_history(may_trim)
  trim_replies(limits.max_reply_bytes, may_trim)
end

allow_when_full()
local results, refusals = {}, {}
for i, a in ipairs(calls) do results[i], refusals[i] = apply(a) end
local scheduled = false
if next(changed) then
  tidy()
  save()
  scheduled = redis.call('EXISTS', due, watched) > 0
end
local answers = {'each'}
for i, a in ipairs(calls) do
  if a.applied then results[i].scheduled = scheduled end
  answers[#answers + 1] = refusals[i] or 'ok'
  append_result(answers, results[i] or {})
end
return answers
