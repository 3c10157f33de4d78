-- Takes over a slot, unless it is held, or decisions, from another store.
if ARGV[1] == 'reviews' then
  for i = 2, #ARGV do redis.call('ZADD', KEYS[1], 0, ARGV[i]) end
elseif redis.call('SETNX', KEYS[1], ARGV[2]) == 1 and ARGV[3] ~= '0' then
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
return 1
