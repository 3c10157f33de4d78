-- Leases due attempts, expired attempts and the other tasks that are due.
-- Takes leaseArgs. Returns a leaseResult, and then a foundEvent for each job.
local a = read_args(FIRST_ARG)
local batch_key, lease_ends = base .. 'batch:' .. a.token, stamp(now + limits.lease)
local jobs, serials, task_bytes, inline_bytes = {}, {}, 0, 0

local function hand_out(serial, e, task)
  e.task, e.probe = task, e.state == 'delivering' and (meta.probe == serial or lane_of(e.path).probe == serial)
  local found, size = read_event(serial, e, inline_bytes + e.size <= MAX_INLINE_BYTES and 'all' or 'none')
  jobs[#jobs + 1], serials[#serials + 1] = found, serial
  task_bytes, inline_bytes = task_bytes + e.size, inline_bytes + size
end

local function finish(wait)
  local answer = ok{next = wait, now = now}
  for _, job in ipairs(jobs) do answer[#answer + 1] = job end
  return answer
end

-- Also when idle: a Redis that refuses renewals must refuse this too, to count as an outage.
allow_when_full()

-- This very command may have run before. The record of that is brief, so after an outage the leases are searched.
local earlier = redis.call('LRANGE', batch_key, 0, -1)
if #earlier == 0 and a.repeated then earlier = redis.call('ZRANGE', leases, 0, -1) end
for _, serial in ipairs(earlier) do
  local e = load(serial)
  if e and e.token == a.token then hand_out(serial, e, extend_lease(serial, e, lease_ends)) end
end
if #serials > 0 then return finish(0) end

-- Releases before the index `failed` left their dead letters out of it.
if not failed_indexed then
  local function index_failed(serial, e)
    redis.call('ZADD', base .. 'failed', 0, e.key .. serial)
    local holder = redis.call('GET', holder_prefix .. e.key)
    if holder and serial_of(holder) ~= serial and is_delivered(holder) then put(serial, e, 'superseded', 1) end
  end
  each_in('dead', index_failed)
  each_in('triaging', index_failed)
  redis.call('HSET', KEYS[1], 'failed_indexed', 1)
end

local function ready(schedule, count, by)
  if count <= 0 then return {} end
  return redis.call('ZRANGEBYSCORE', schedule, '-inf', by or now, 'LIMIT', 0, count)
end

-- Takes an event off a schedule and returns its status, unless the batch has no more room.
local function take(schedule, serial)
  if task_bytes >= MAX_BATCH_BYTES then return nil end
  remove(schedule, serial)
  return load(serial)
end

local function grant(serial, e, task)
  e.token = a.token
  put(serial, e)
  add(task == ATTEMPT_TASK and 'leases' or SCHEDULES[task], lease_ends, serial)
  hand_out(serial, e, task)
end

for _, serial in ipairs(ready(leases, a.attempts, a.cutoff)) do
  local e = take('leases', serial)
  if e then
    e.expired = true
    grant(serial, e, ATTEMPT_TASK)
  end
end
flush()

local function start(serial, e)
  if e.place > 0 then count_waiting(e, -1) end
  e.state, e.due, e.waits = 'delivering', 0, 0
  index('in:pending', serial, -1)
  index('in:delivering', serial, 1)
  count_in_flight(e.path, 1)
  grant(serial, e, ATTEMPT_TASK)
  return task_bytes < MAX_BATCH_BYTES
end

local released, retimed, expired = release_dead(), retime(), expire_history()
local next_at, lanes_changed, any_parked = math.huge, review_lanes(), false
if a.attempts > 0 then next_at, any_parked = start_all(task_bytes < MAX_BATCH_BYTES and a.attempts - #serials or 0, start) end

local function lease_tasks(task, wanted)
  local schedule, before = base .. SCHEDULES[task], #serials
  local first = wanted > 0 and earliest(schedule)
  if first and first <= now then
    task_bytes = 0
    for _, serial in ipairs(ready(schedule, wanted)) do
      local e = take(SCHEDULES[task], serial)
      -- An instance of an earlier release, which knows fewer schedules, may have replayed the event.
      if e and failed(e.state) then grant(serial, e, task) end
    end
    flush()
    first = #serials - before < wanted and earliest(schedule)
  end
  next_at = math.min(next_at, first or math.huge)
end

lease_tasks(TRIAGE_TASK, a.triages)
if meta.dead > 0 then
  lease_tasks(ALERT_TASK, a.alerts)
  lease_tasks(ON_FAILURE_TASK, a.on_failures)
end

if #serials > 0 then
  redis.call('RPUSH', batch_key, unpack(serials))
  redis.call('PEXPIRE', batch_key, math.ceil(limits.lease / 1000))
end
if #serials + released + expired > 0 or lanes_changed or any_parked or not counters_whole then save() end
if trim_replies(limits.max_reply_bytes, MAX_TRIM) or math.max(released, retimed, expired) == MAX_TRIM then next_at = now end
return finish(next_at == math.huge and NEVER or math.max(0, next_at - now))
