-- Takes over the traces of keys that have come from another store. Takes any number of restoreTraceArgs.
for _, a in ipairs(merged_calls()) do
  local name = holder_prefix .. a.key
  local ttl = redis.call('PTTL', name)
  if ttl > 0 and redis.call('GETRANGE', name, 0, SERIAL_LEN - 1) == a.serial then
    leave_trace(a.serial, a.trace, a.ended, now + ttl * 1000)
    age_reply(a, a.ended, now + ttl * 1000)
  end
end
return ok()
