-- Follows the prelude in every script: an event's status, and its place in the indexes and counters.
local event_prefix = base .. 'e:'

local function finished(state) return STATES[state] == 'finished' end
local function failed(state) return state == 'dead' or state == 'triaging' end

-- Makes a status for an event whose own is damaged or evicted, or returns nil if no index has the event.
-- It has no key, by which Go knows it for damaged.
local function rebuild(serial)
  flush()
  for state in pairs(STATES) do
    if redis.call('ZSCORE', base .. 'in:' .. state, serial) then
      local e = unpack_status(pack_status{state = state, token = 'lost', attempt_count = 1})
      local size = redis.pcall('HSTRLEN', event_prefix .. serial, 'body')
      e.size, e.not_a_hash = tonumber(size) or 0, type(size) == 'table'
      for _, cause in ipairs(state == 'dead' and causes() or {}) do
        if redis.call('ZSCORE', base .. 'in:dead:' .. cause, serial) then e.cause = cause end
      end
      return e
    end
  end
end

-- Returns an event's status, or nil.
local function load(serial)
  local whole, e = pcall(unpack_status, redis.pcall('HGET', event_prefix .. serial, 'status'))
  if whole and STATES[e.state] then return e end
  return rebuild(serial)
end

-- Writes a status, and any other fields.
local function put(serial, e, ...)
  if e.not_a_hash then
    redis.call('DEL', event_prefix .. serial)
    e.not_a_hash = nil
  end
  redis.call('HSET', event_prefix .. serial, 'status', pack_status(e), ...)
end

local function index(set, member, sign)
  if sign > 0 then add(set, '0', member) else remove(set, member) end
end

local function tally(e, kind, sign)
  if kind == 'finished' then
    meta.history_bytes = meta.history_bytes + sign * e.size
    return
  end
  meta[kind], meta.bytes = meta[kind] + sign, meta.bytes + sign * e.size
  if e.unrouted then
    meta.unrouted, meta.unrouted_bytes = meta.unrouted + sign, meta.unrouted_bytes + sign * e.size
  end
end

-- Enters an event in the indexes and counters of its state, or with sign -1 takes it out.
local function account(serial, e, sign)
  local kind = STATES[e.state]
  tally(e, kind, sign)
  index('in:' .. e.state, serial, sign)
  if kind == 'finished' then
    if sign > 0 then add('history', stamp(now), serial) else remove('history', serial) end
  elseif failed(e.state) then
    index('failed', e.key .. serial, sign)
    if e.state == 'dead' then index('in:dead:' .. e.cause, serial, sign) end
  end
end

local function each_in(state, visit)
  for _, serial in ipairs(redis.call('ZRANGE', base .. 'in:' .. state, 0, -1)) do visit(serial, load(serial)) end
end

if not counters_whole then
  for state in pairs(STATES) do each_in(state, function(_, e) tally(e, STATES[e.state], 1) end) end
end

-- Moves the end of a lease, in whichever schedule has the event.
local function extend_lease(serial, e, ends)
  if e.state == 'delivering' then
    redis.call('ZADD', leases, 'XX', ends, serial)
    return ATTEMPT_TASK
  end
  for task = TRIAGE_TASK, ON_FAILURE_TASK do
    if redis.call('ZSCORE', base .. SCHEDULES[task], serial) then
      redis.call('ZADD', base .. SCHEDULES[task], ends, serial)
      return task
    end
  end
end
