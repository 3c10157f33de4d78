-- Extends a lease. Returns {'ok'}, {'stale'} or {'not_found'}.
local serial, token, lease = text(), text(), number()
local e = load(event_key(serial))
if not e then return {'not_found'} end
if e.token ~= token or e.state == 'pending' or e.state == 'held' then return {'stale'} end
allow_when_full()
redis.call('ZADD', e.state == 'delivering' and leases or chores, 'XX', now + lease, serial)
return {'ok'}
