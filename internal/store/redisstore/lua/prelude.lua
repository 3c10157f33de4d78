-- Shared by every script. All keys of a route start with one hash tag, so they
-- share a cluster slot with KEYS[1], the route's meta hash. Times are microseconds.
local base = string.sub(KEYS[1], 1, -5)
local due, chores, leases = base .. 'due', base .. 'chores', base .. 'leases'
local NEVER = -1

local cursor = 0
local function text()
  cursor = cursor + 1
  return ARGV[cursor]
end
local function number() return tonumber(text()) end
local function flag() return text() == '1' end

-- Returns the remaining arguments in steps of `width`. A step has the values packed in its first, then that one's place in ARGV.
local function steps_of(width, format)
  local steps = {}
  for first = cursor + 1, #ARGV, width do
    local step = {struct.unpack(format, ARGV[first])}
    step[#step] = first -- in place of where unpack stopped
    steps[#steps + 1] = step
  end
  return steps
end

-- Returns {'each', reply, reply, ...}.
local function each(steps, run)
  local replies = {'each'}
  for i, step in ipairs(steps) do replies[i + 1] = run(unpack(step)) end
  return replies
end

local now = number()
if now == 0 then
  local clock = redis.call('TIME')
  now = clock[1] * 1000000 + clock[2]
end

local stored = redis.call('HMGET', KEYS[1], 'format', 'counters', 'paused')
if (tonumber(stored[1]) or 0) > FORMAT then return {'newer', tonumber(stored[1])} end

local COUNTERS = '<ddddddddss'
local meta = {paused = stored[3] == '1'}
meta.live, meta.dead, meta.bytes, meta.unrouted, meta.unrouted_bytes, meta.history_bytes, meta.last_start, meta.probe_at,
  meta.probe, meta.tripped = struct.unpack(COUNTERS, stored[2] or string.rep('\0', 8 * 8 + 2))

-- One command for each sorted set costs much less than one for each member. These
-- changes wait for flush, which removes first: between two, change an event once only.
local additions, removals = {}, {}

local function add(set, score, member)
  local list = additions[set] or {}
  additions[set], list[#list + 1], list[#list + 2] = list, score, member
end

local function remove(set, member)
  local list = removals[set] or {}
  removals[set], list[#list + 1] = list, member
end

local function flush()
  for set, members in pairs(removals) do redis.call('ZREM', base .. set, unpack(members)) end
  for set, members in pairs(additions) do redis.call('ZADD', base .. set, unpack(members)) end
  additions, removals = {}, {}
end

local function save()
  flush()
  redis.call('HSET', KEYS[1], 'format', FORMAT, 'counters', struct.pack(COUNTERS, meta.live, meta.dead, meta.bytes,
    meta.unrouted, meta.unrouted_bytes, meta.history_bytes, meta.last_start, meta.probe_at, meta.probe, meta.tripped))
end

-- A full Redis refuses a script only at its first write, and only if that
-- write could take memory. Work that drains the backlog starts with one that can't.
-- A replica refuses this one too, so its stale data doesn't pass for an answer.
local function allow_when_full() redis.call('HDEL', KEYS[1], '') end

local events, slots = base .. 'e:', base .. 'k:'
local function event_key(serial) return events .. serial end
local function slot_key(slot) return slots .. slot end
local function serial_of(holder) return holder and string.sub(holder, 1, SERIAL_LEN) end

-- Reads many slots with one command. Returns a table of their holders, which has false for a free one.
local function read_slots(names)
  local keys, holders = {}, {}
  for i, name in ipairs(names) do keys[i] = slot_key(name) end
  for i, holder in ipairs(redis.call('MGET', unpack(keys))) do holders[names[i]] = holder end
  return holders
end

local function finished(state) return state == 'delivered' or state == 'discarded' end

-- An event's status is one field, since Redis's work grows with their number. decodeEvent reads it too.
local STATUS = '<sssssdddBBB'

local function load(key)
  local packed = redis.call('HGET', key, 'status')
  if not packed then return nil end
  local state, cause, token, slot, key_tag, due_at, size, tries, unrouted, copied, expired = struct.unpack(STATUS, packed)
  return {state = state, cause = cause, token = token, slot = slot, key_tag = key_tag, due = due_at, size = size,
    tries = tries, unrouted = unrouted, copied = copied, expired = expired}
end

-- Writes a status, and any other fields.
local function put(key, e, ...)
  redis.call('HSET', key, 'status',
    struct.pack(STATUS, e.state, e.cause, e.token, e.slot, e.key_tag, e.due, e.size, e.tries, e.unrouted, e.copied, e.expired), ...)
end

-- The order is that of decodeEvent.
local function read_event(serial, with_body)
  return redis.call('HMGET', event_key(serial), 'status', 'envelope', 'progress', with_body and 'body' or '')
end

-- Redis is slow to turn a number into text, and a batch uses the same few times over and over.
local stamps = {}
local function stamp(time)
  stamps[time] = stamps[time] or string.format('%.0f', time)
  return stamps[time]
end

local state_indexes = setmetatable({}, {__index = function(known, state)
  known[state] = 'in:' .. state
  return known[state]
end})

local function index(set, member, sign)
  if sign > 0 then add(set, '0', member) else remove(set, member) end
end

-- Enters an event in the indexes and counters of its state, or with sign -1 takes it out.
local function account(serial, e, sign)
  index(state_indexes[e.state], serial, sign)
  if finished(e.state) then
    meta.history_bytes = meta.history_bytes + sign * e.size
    if sign > 0 then add('history', stamp(now), serial) else remove('history', serial) end
    return
  end
  meta.bytes = meta.bytes + sign * e.size
  if e.state == 'dead' then
    meta.dead = meta.dead + sign
    index('in:dead:' .. e.cause, serial, sign)
  else
    meta.live = meta.live + sign
  end
  if e.unrouted == 1 then
    meta.unrouted = meta.unrouted + sign
    meta.unrouted_bytes = meta.unrouted_bytes + sign * e.size
  end
end

local function earliest(schedule)
  return tonumber(redis.call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2])
end

local function breaker_open(threshold) return threshold > 0 and meta.probe_at > 0 end

-- From the last start, so that a changed rate applies at once.
local function next_start(start_every) return start_every > 0 and meta.last_start + start_every or 0 end
