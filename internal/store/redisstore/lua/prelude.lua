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

-- Runs a step for each group of the remaining arguments. Returns {'each', reply, reply, ...}.
local function each(step)
  local replies = {'each'}
  while ARGV[cursor + 1] do replies[#replies + 1] = step() end
  return replies
end

-- Returns the next n arguments.
local function texts(n)
  cursor = cursor + n
  return unpack(ARGV, cursor - n + 1, cursor)
end

-- Returns the numbers in the next argument, where each takes the 8 bytes of a double.
local function numbers()
  local packed = text()
  return struct.unpack('<' .. string.rep('d', #packed / 8), packed)
end

local now = number()
if now == 0 then
  local clock = redis.call('TIME')
  now = clock[1] * 1000000 + clock[2]
end

local m = redis.call('HMGET', KEYS[1], 'format', 'live', 'dead', 'bytes', 'unrouted', 'unrouted_bytes',
  'history_bytes', 'last_start', 'probe_at', 'probe', 'tripped', 'paused')
if (tonumber(m[1]) or 0) > FORMAT then return {'newer', tonumber(m[1])} end
local meta = {
  live = tonumber(m[2]) or 0, dead = tonumber(m[3]) or 0, bytes = tonumber(m[4]) or 0,
  unrouted = tonumber(m[5]) or 0, unrouted_bytes = tonumber(m[6]) or 0, history_bytes = tonumber(m[7]) or 0,
  last_start = tonumber(m[8]) or 0, probe_at = tonumber(m[9]) or 0, probe = m[10] or '', tripped = m[11] or '',
  paused = m[12] == '1',
}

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
  redis.call('HSET', KEYS[1], 'format', FORMAT, 'live', meta.live, 'dead', meta.dead, 'bytes', meta.bytes,
    'unrouted', meta.unrouted, 'unrouted_bytes', meta.unrouted_bytes, 'history_bytes', meta.history_bytes,
    'last_start', meta.last_start, 'probe_at', meta.probe_at, 'probe', meta.probe, 'tripped', meta.tripped)
end

-- A full Redis refuses a script only at its first write, and only if that
-- write could take memory. Work that drains the backlog starts with one that can't.
local function allow_when_full() redis.call('HDEL', KEYS[1], '') end

local function event_key(serial) return base .. 'e:' .. serial end
local function slot_key(slot) return base .. 'k:' .. slot end
local function finished(state) return state == 'delivered' or state == 'discarded' end

-- The order is that of decodeEvent.
local function read_event(serial, with_body)
  return redis.call('HMGET', event_key(serial), 'state', 'cause', 'token', 'slot', 'due', 'tries', 'unrouted',
    'size', 'envelope', 'progress', 'expired', with_body and 'body' or '')
end

-- Redis is slow to turn a number into text, and a batch uses the same few times over and over.
local stamps = {}
local function stamp(time)
  stamps[time] = stamps[time] or string.format('%.0f', time)
  return stamps[time]
end

local function index(set, member, sign)
  if sign > 0 then add(set, '0', member) else remove(set, member) end
end

-- Enters an event in the indexes and counters of its state, or with sign -1 takes it out.
local function account(serial, state, cause, size, unrouted, sign)
  index('in:' .. state, serial, sign)
  if finished(state) then
    meta.history_bytes = meta.history_bytes + sign * size
    if sign > 0 then add('history', stamp(now), serial) else remove('history', serial) end
    return
  end
  meta.bytes = meta.bytes + sign * size
  if state == 'dead' then
    meta.dead = meta.dead + sign
    index('in:dead:' .. cause, serial, sign)
  else
    meta.live = meta.live + sign
  end
  if unrouted then
    meta.unrouted = meta.unrouted + sign
    meta.unrouted_bytes = meta.unrouted_bytes + sign * size
  end
end

local function earliest(schedule)
  return tonumber(redis.call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2])
end

local function breaker_open(threshold) return threshold > 0 and meta.probe_at > 0 end

-- From the last start, so that a changed rate applies at once.
local function next_start(start_every) return start_every > 0 and meta.last_start + start_every or 0 end
