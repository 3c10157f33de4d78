-- Takes over keys from another store, unless they are held. Takes any number of restoreKeyArgs.
for _, a in ipairs(merged_calls()) do
  local name = holder_prefix .. a.key
  local held = redis.call('GET', name)
  -- An earlier move may have brought the key while its event was unfinished.
  local outdated = serial_of(held) == serial_of(a.holder) and a.window_ms ~= '' and redis.call('PTTL', name) == -1
  if redis.call('SET', name, a.holder, outdated and 'XX' or 'NX') and a.window_ms ~= '' then
    redis.call('PEXPIRE', name, a.window_ms)
    if a.bare_holder ~= '' then keep_reply(a) end
  end
end
return ok()
