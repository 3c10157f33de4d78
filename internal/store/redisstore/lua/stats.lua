-- Describes a route. Returns {'ok', bytes, oldest_due, paused, breaker_open, size of each index asked for...}.
local reply = {'ok', meta.bytes, math.max(0, now - (earliest(due) or now)), meta.paused and 1 or 0, meta.probe_at > 0 and 1 or 0}
for name in text do table.insert(reply, redis.call('ZCARD', base .. name)) end
return reply
