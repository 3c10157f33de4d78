-- Pauses or resumes a route. Takes pauseArgs.
allow_when_full()
redis.call('HSET', KEYS[1], 'paused', read_args(FIRST_ARG).paused and 1 or 0)
return ok()
