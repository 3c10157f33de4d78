-- Extends a lease. Returns {'ok'}, {'stale'} or {'not_found'}.
local serial, token, lease = text(), text(), number()
local stored = redis.call('HMGET', event_key(serial), 'state', 'token')
if not stored[1] then return {'not_found'} end
if stored[2] ~= token or stored[1] == 'pending' or stored[1] == 'held' then return {'stale'} end
allow_when_full()
redis.call('ZADD', stored[1] == 'delivering' and leases or chores, 'XX', now + lease, serial)
return {'ok'}
