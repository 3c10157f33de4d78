-- Describes a route. Returns a statsResult, and then {name, size} for each index of a state or a cause.
local answer = ok{
  bytes = meta.bytes, reply_bytes = reply_bytes, oldest_due = math.max(0, now - (earliest(due) or now)),
  busy = redis.call('ZCARD', base .. 'busy'), paused = paused, breaker_open = meta.probe_at > 0,
}
local function measure(name) answer[#answer + 1] = {name, redis.call('ZCARD', base .. name)} end
for state in pairs(STATES) do measure('in:' .. state) end
for _, cause in ipairs(causes()) do measure('in:dead:' .. cause) end
return answer
