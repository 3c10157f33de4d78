-- For the scripts that start attempts: when the route, and each of its paths, may have one.
local in_flight, busy, known_paths -- read when first needed
local start_every = math.max(limits.start_every, tonumber(stored[7]) or 0)

local function free_workers()
  in_flight = in_flight or redis.call('ZCARD', leases)
  if limits.max_running == 0 then return limits.concurrency - in_flight end
  busy = busy or redis.call('ZCARD', base .. 'busy')
  return math.min(limits.concurrency, limits.max_running - busy) - in_flight
end

-- Takes the route's meta, or a lane.
local function breaker_open(breaker) return limits.threshold > 0 and breaker.probe_at > 0 end
local function probing(breaker) return breaker_open(breaker) and (breaker.probe_started or redis.call('ZSCORE', leases, breaker.probe)) end

-- Counts from the last start, so that a changed rate applies at once.
local function next_start() return start_every > 0 and meta.last_start + start_every or 0 end

-- Follows store.WithinShare.
local function within(own, free, factor) return own == 0 or free > 1 and own < factor * free end

local function is_only_path(lane)
  if flow.mixed then return false end
  known_paths = known_paths or redis.call('SCARD', base .. 'paths')
  if lane.only == nil then lane.only = known_paths == 0 or known_paths == 1 and redis.call('SISMEMBER', base .. 'paths', lane.path) == 1 end
  return lane.only
end

local function within_share(lane)
  if not in_flight then free_workers() end
  -- Earlier releases end attempts without counting them.
  if lane.in_flight > in_flight then lane.in_flight = in_flight end
  if busy and lane.busy > busy then lane.busy = busy end
  return within(lane.in_flight, limits.concurrency - in_flight, now - lane.heard >= STALL_AFTER and 1 or SHARE_FACTOR)
    and (limits.max_running == 0 or within(lane.in_flight + lane.busy, limits.max_running - in_flight - busy, SHARE_FACTOR))
    or is_only_path(lane)
end

-- When a path may have its next attempt. It is math.huge if that depends on more than time.
local function lane_ready_at(lane)
  if lane.paused or not within_share(lane) or probing(lane) then return math.huge end
  return breaker_open(lane) and lane.probe_at or 0
end

-- When the longest parked event of a path was due, or false.
local function oldest_parked(lane)
  if lane.oldest == nil then lane.oldest = lane.watched and earliest(base .. parked_set(lane.path)) or false end
  return lane.oldest
end

local function must_park(lane)
  if not lane.watched then return not within_share(lane) end
  return oldest_parked(lane) or breaker_open(lane) or lane_ready_at(lane) > now
end

-- The caller stores e.
local function park(serial, e, lane)
  e.waits, lane.oldest = PARKED, math.min(oldest_parked(lane) or e.due, e.due)
  add(parked_set(lane.path), stamp(e.due), serial)
  watch(lane)
end
