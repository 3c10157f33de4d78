-- For the scripts that keep the stored replies within their limit. The sorted set `replies` has a member
-- for each large one, scored by when its key expires. The member holds what is left of the key without it.
local replies, REPLY_HEAD = base .. 'replies', '<sd'

local function count_replies(bytes)
  reply_bytes = reply_bytes + bytes
  redis.call('HSET', KEYS[1], 'reply_bytes', stamp(reply_bytes))
end

local function keep_reply(a)
  local member = struct.pack(REPLY_HEAD, a.key, #a.holder) .. a.bare_holder
  if redis.call('ZADD', replies, stamp(now + a.window_ms * 1000), member) == 1 then count_replies(#a.holder) end
end

-- Drops the replies that have expired or are past the limit, oldest first. Returns whether more may have to go.
local function trim_replies(max_bytes, most)
  for _ = 1, most do
    local oldest = reply_bytes > 0 and redis.call('ZRANGE', replies, 0, 0, 'WITHSCORES') or {}
    if not oldest[1] or reply_bytes <= max_bytes and tonumber(oldest[2]) > now then return false end
    local key, size, bare_at = struct.unpack(REPLY_HEAD, oldest[1])
    local name, bare = holder_prefix .. key, string.sub(oldest[1], bare_at)
    -- Since then the key may have expired, or a replay may have taken it again.
    local ttl = redis.call('PTTL', name)
    if ttl > 0 and redis.call('STRLEN', name) == size and redis.call('GETRANGE', name, 0, SERIAL_LEN - 1) == serial_of(bare) then
      redis.call('SET', name, bare, 'PX', stamp(ttl))
    end
    redis.call('ZREM', replies, oldest[1])
    count_replies(-size)
  end
  return true
end
