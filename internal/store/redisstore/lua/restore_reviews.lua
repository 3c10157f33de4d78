-- Takes over decisions from another store, one in each argument.
for _, review in ipairs(ARGV) do redis.call('ZADD', KEYS[1], 0, review) end
return 1
