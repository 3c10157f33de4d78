-- Writes something, even on a full Redis, so that a WAIT after it covers all that came before.
redis.call('DEL', KEYS[1])
return redis.call('SET', KEYS[1], 1, 'PX', 1000)
