-- Pauses or resumes a route. Returns {'ok'}.
allow_when_full()
redis.call('HSET', KEYS[1], 'paused', text())
return {'ok'}
