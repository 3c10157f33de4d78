-- Follows replies.lua in the scripts that drop finished events or their replies. The sorted
-- set `aging` has a key and its serial for each reply that must go before that key expires.

-- Follows event.Holder.WithoutReply. It leaves the key of an event that is not finished as it is.
local function drop_reply(key, serial)
  local name = holder_prefix .. key
  local holder, ttl = redis.call('GET', name), redis.call('PTTL', name)
  if serial_of(holder) ~= serial or ttl <= 0 or string.byte(holder, HOLDER_DELIVERED_AT + 1) ~= 1 then return end
  local bare = is_delivered(holder) and string.sub(holder, 1, HOLDER_DELIVERED_AT) .. '\0' or string.sub(holder, 1, HOLDER_DELIVERED_AT + 3) .. '\0\0'
  redis.call('SET', name, bare, 'PX', stamp(ttl))
  if redis.call('ZREM', replies, struct.pack(REPLY_HEAD, key, #holder) .. bare) == 1 then count_replies(-#holder) end
end

local function age_reply(a, ended, expires)
  local at = ended + limits.history_age
  if limits.history_age > 0 and at < expires then redis.call('ZADD', base .. 'aging', stamp(at), a.key .. a.serial) end
end

local function drop_finished(victims, with_replies)
  local names = {}
  for i, victim in ipairs(victims) do
    names[i] = event_prefix .. victim
    local e = load(victim, unpack_status_head)
    if e then
      account(victim, e, -1)
      remove('keys', e.key_tag .. victim)
      if with_replies then drop_reply(e.key, victim) end
    else
      remove('history', victim)
    end
  end
  redis.call('DEL', unpack(names))
end

local function trim_history(most)
  while most > 0 do
    flush()
    local excess = math.max(redis.call('ZCARD', base .. 'history') - limits.max_history, meta.history_bytes > limits.max_history_bytes and 1 or 0)
    excess = math.min(excess, most, MAX_TRIM)
    local victims = excess > 0 and redis.call('ZRANGE', base .. 'history', '0', excess - 1) or {}
    if #victims == 0 then return end
    most = most - #victims
    drop_finished(victims)
  end
end

-- Drops the events and the replies that are past history_age. Returns the larger of the two counts.
local function expire_history()
  local old = limits.history_age > 0 and redis.call('ZRANGEBYSCORE', base .. 'history', '-inf', stamp(now - limits.history_age), 'LIMIT', 0, MAX_TRIM) or {}
  if #old > 0 then drop_finished(old, true) end
  local aged = redis.call('ZRANGEBYSCORE', base .. 'aging', '-inf', stamp(now), 'LIMIT', '0', MAX_TRIM)
  for _, member in ipairs(aged) do
    drop_reply(string.sub(member, 1, -SERIAL_LEN - 1), string.sub(member, -SERIAL_LEN))
    remove('aging', member)
  end
  return math.max(#old, #aged)
end
