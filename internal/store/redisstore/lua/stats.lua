-- Describes a route. Returns a statsResult, a list of {name, size} for each index of a state or a cause,
-- and a list of {name, paused, breaker open, parked events, digest, envelope} for each watched path. One with no name has an event's envelope.
local function size(set) return redis.call('ZCARD', base .. set) end
local oldest, paths, open, known_open = earliest(due) or now, {}, 0, 0
local unpaused = oldest
for i, lane in ipairs(watched_lanes()) do
  local set = parked_set(lane.path)
  local parked = earliest(base .. set) or now
  paths[i], oldest = {lane.name, lane.paused and 1 or 0, lane.probe_at > 0 and 1 or 0, size(set), lane.path}, math.min(oldest, parked)
  if not lane.paused then unpaused = math.min(unpaused, parked) end
  local first = lane.name == '' and redis.call('ZRANGE', base .. set, 0, 0)[1]
  local envelope = first and redis.pcall('HGET', event_prefix .. first, 'envelope')
  paths[i][6] = type(envelope) == 'string' and envelope or ''
  if lane.probe_at > 0 then open, known_open = open + 1, known_open + redis.call('SISMEMBER', base .. 'paths', lane.path) end
end
local in_line = size('lines')
local arrived_first
for state, kind in pairs(STATES) do
  local first = kind == 'undelivered' and redis.call('ZRANGE', base .. 'in:' .. state, 0, 0)[1]
  if first and (not arrived_first or precedes(first, arrived_first)) then arrived_first = first end
end
local answer = ok{
  oldest = arrived_first, oldest_unpaused = math.max(0, now - unpaused), pace = tonumber(stored[7]),
  bytes = meta.bytes, reply_bytes = reply_bytes, oldest_due = math.max(0, now - oldest), busy = size('busy'), paused = paused,
  breaker_open = meta.probe_at > 0 or open > 0 and known_open == redis.call('SCARD', base .. 'paths'),
  in_line = in_line, behind = math.min(flow.behind, in_line), gathering = math.min(flow.gathering, in_line),
}
local indexes = {}
local function measure(name) indexes[#indexes + 1] = {name, size(name)} end
for state in pairs(STATES) do measure('in:' .. state) end
for _, cause in ipairs(causes()) do measure('in:dead:' .. cause) end
answer[#answer + 1], answer[#answer + 2] = indexes, paths
return answer
