-- Extends a lease. Returns {'ok'}, {'stale'} or {'not_found'}.
local serial, token, lease = text(), text(), number()
allow_when_full()
local e = load(event_key(serial))
if not e then return {'not_found'} end
if e.token ~= token or e.state == 'pending' or e.state == 'held' then return {'stale'} end
redis.call('ZADD', e.state == 'delivering' and leases or chores, 'XX', now + lease, serial)
return {'ok'}
