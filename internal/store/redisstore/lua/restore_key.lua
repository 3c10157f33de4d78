-- Takes over a key from another store, unless it is held. Takes restoreKeyArgs.
local a = read_args(FIRST_ARG)
if redis.call('SETNX', holder_prefix .. a.key, a.holder) == 1 and a.window_ms ~= '' then
  redis.call('PEXPIRE', holder_prefix .. a.key, a.window_ms)
  if a.bare_holder ~= '' then keep_reply(a) end
end
return ok()
