-- Sets the least time between the starts of a route's attempts. Takes paceArgs.
allow_when_full()
redis.call('HSET', KEYS[1], 'pace', stamp(read_args(FIRST_ARG).every))
return ok()
