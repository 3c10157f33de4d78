-- Sets the record KEYS[1] if it has the expected value. Returns its value afterwards.
local old, new, ttl_ms, claim = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'
local current = redis.call('GET', KEYS[1]) or ''
if current ~= old then return current end
-- A removal first lets the script run on a full Redis.
if new == '' or not claim then redis.call('DEL', KEYS[1]) end
if new ~= '' then redis.call('SET', KEYS[1], new, 'PX', ttl_ms) end
return new
