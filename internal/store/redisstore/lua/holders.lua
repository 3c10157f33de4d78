-- Reads the keys that ARGV names from 3 on. Returns 'each', and then each one's holder, or ''.
local holders = redis.call('MGET', unpack(ARGV, 3))
for i = 1, #holders do holders[i] = holders[i] or '' end
return {'each', unpack(holders)}
