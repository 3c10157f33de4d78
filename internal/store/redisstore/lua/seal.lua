-- Stores a batch in the place of its first member, and gathers the members. Takes sealArgs. Returns 'ok' or 'stale'.
local members = merged_calls()
local a = table.remove(members, 1)
allow_when_full()
local earlier = load(a.serial)
if earlier and earlier.token == a.token then
  -- This very command has run before, and nobody has renewed the lease since.
  extend_lease(a.serial, earlier, stamp(now + limits.lease))
  return ok()
end
for _, member in ipairs(members) do
  member.e = load(member.serial)
  if not member.e or member.e.token ~= member.expect then return {'stale'} end
end

local first = members[1].e
a.state, a.path, a.group, a.place, a.nth, a.upto = 'delivering', first.path, first.group, first.place, first.nth, first.upto
put(a.serial, a, 'envelope', a.envelope, 'progress', a.progress, 'body', a.body)
stand(a.serial, a)
index('keys', a.key_tag .. a.serial, 1)
add('leases', stamp(now + limits.lease), a.serial)
account(a.serial, a, 1)
for _, breaker in ipairs{meta, lane_of(a.path)} do
  if breaker.probe == members[1].serial then breaker.probe = a.serial end
end

for _, member in ipairs(members) do
  local serial, e = member.serial, member.e
  unschedule(serial, e)
  account(serial, e, -1)
  leave_line(serial, e)
  e.state, e.token, e.batch, e.due, e.waits, e.expired = 'gathered', member.token, a.serial, 0, 0, false
  put(serial, e, 'progress', member.progress, 'trace', member.trace)
  account(serial, e, 1)
end
save()
return ok()
