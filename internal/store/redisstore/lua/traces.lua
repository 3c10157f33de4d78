-- For the scripts that leave traces. traces.go has their format. The sorted set `traced` has each
-- period, scored by when its lists expire. That is put off an hour more than needed, and so seldom.
local kept_until = {}

local function leave_trace(serial, trace, ended, expires)
  local period, seconds = string.sub(serial, 1, PERIOD_LEN), math.floor(now / 1e6)
  local lists = base .. 't:' .. period
  local list = lists .. string.sub(trace, 1, 1)
  expires = math.ceil(expires / 1e6)
  local length = redis.call('RPUSH', list, struct.pack('<I4I4', math.floor(ended / 1e6), expires) .. string.sub(trace, 2))
  kept_until[period] = kept_until[period] or tonumber(redis.call('ZSCORE', base .. 'traced', period)) or 0
  if kept_until[period] < expires then
    kept_until[period] = expires + 3600
    redis.call('ZREMRANGEBYSCORE', base .. 'traced', '-inf', seconds)
    redis.call('ZADD', base .. 'traced', kept_until[period], period)
    for shard in string.gmatch(TRACE_SHARDS, '.') do redis.call('EXPIRE', lists .. shard, kept_until[period] - seconds) end
  elseif length == 1 then
    redis.call('EXPIRE', list, kept_until[period] - seconds)
  end
  -- Under a short window, a list would otherwise hold far more traces than there are keys.
  if length % 16 > 0 or struct.unpack('<I4', redis.call('LINDEX', list, 0), 5) > seconds then return end
  local expired = 0
  for _, item in ipairs(redis.call('LRANGE', list, 0, 31)) do
    if struct.unpack('<I4', item, 5) > seconds then break end
    expired = expired + 1
  end
  redis.call('LTRIM', list, expired, -1)
end
