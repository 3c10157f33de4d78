-- Leases due attempts, expired attempts and due chores.
-- Returns {'ok', next, now, serial, event, is_probe, serial, event, is_probe, ...}.
local token, want_attempts, want_chores, cutoff, repeated = text(), number(), number(), number(), flag()
local lease, concurrency, start_every, threshold = number(), number(), number(), number()

local batch_key = base .. 'batch:' .. token
local reply, serials, bytes = {'ok', 0, now}, {}, 0

local function hand_out(serial, e)
  e.token = token
  put(event_key(serial), e)
  add(e.state == 'delivering' and 'leases' or 'chores', stamp(now + lease), serial)
  table.insert(reply, serial)
  table.insert(reply, read_event(serial, true))
  table.insert(reply, meta.probe == serial and 1 or 0)
  table.insert(serials, serial)
  bytes = bytes + e.size
end

-- Also when idle: a Redis that refuses renewals must refuse this too, to count as an outage.
allow_when_full()

-- This very command may have run before. The record of that is brief, so after an outage the leases are searched.
local earlier = redis.call('LRANGE', batch_key, 0, -1)
if #earlier == 0 and repeated then earlier = redis.call('ZRANGE', leases, 0, -1) end
for _, serial in ipairs(earlier) do
  local e = load(event_key(serial))
  if e and e.token == token then hand_out(serial, e) end
end
flush()
if #serials > 0 then return reply end

local function ready(schedule, count, by)
  if count <= 0 then return {} end
  return redis.call('ZRANGEBYSCORE', schedule, '-inf', by or now, 'LIMIT', 0, count)
end

-- Returns the event's status if it can be handed out now. One that Redis evicted leaves the schedule.
local function take(schedule, serial)
  if bytes >= MAX_BATCH_BYTES then return nil end
  remove(schedule, serial)
  return load(event_key(serial))
end

local function least_tried()
  local best, fewest
  for _, serial in ipairs(ready(due, PROBE_CANDIDATES)) do
    local e = load(event_key(serial))
    local tries = e and e.tries or 0
    if not best or tries < fewest then best, fewest = serial, tries end
  end
  return best
end

for _, serial in ipairs(ready(leases, want_attempts, cutoff)) do
  local e = take('leases', serial)
  if e then
    e.expired = 1
    hand_out(serial, e)
  end
end
flush()

local open = breaker_open(threshold)
local function free_slots()
  if meta.paused or open and redis.call('ZSCORE', leases, meta.probe) then return 0 end
  return concurrency - redis.call('ZCARD', leases)
end
local function gate_opens() return math.max(next_start(start_every), open and meta.probe_at or 0) end

local count = math.min(free_slots(), want_attempts - #serials, start_every > 0 and 1 or want_attempts)
if count > 0 and gate_opens() <= now then
  for _, serial in ipairs(open and {least_tried()} or ready(due, count)) do
    local e = take('due', serial)
    if e then
      e.state, e.due = 'delivering', 0
      index('in:pending', serial, -1)
      index('in:delivering', serial, 1)
      meta.last_start = now
      if open then meta.probe = serial end
      hand_out(serial, e)
    end
  end
end

local attempts = #serials
for _, serial in ipairs(ready(chores, want_chores)) do
  local e = take('chores', serial)
  if e then hand_out(serial, e) end
end
flush()

if #serials > 0 then
  redis.call('RPUSH', batch_key, unpack(serials))
  redis.call('PEXPIRE', batch_key, math.ceil(lease / 1000))
  save()
end

local next_at = math.huge
if free_slots() > 0 then next_at = math.max(earliest(due) or math.huge, gate_opens()) end
if #serials - attempts < want_chores then next_at = math.min(next_at, earliest(chores) or math.huge) end
reply[2] = next_at == math.huge and NEVER or math.max(0, next_at - now)
return reply
