-- Opens a route. All its keys start with one hash tag, so they share a cluster slot with KEYS[1], its meta hash.
local base = string.sub(KEYS[1], 1, -5)
local due, leases = base .. 'due', base .. 'leases'

local stored = redis.call('HMGET', KEYS[1], 'format', 'counters', 'paused', 'reply_bytes', 'failed_indexed', 'flow', 'pace')
if (tonumber(stored[1]) or 0) > FORMAT then return {'newer', tonumber(stored[1])} end

-- If the counters are damaged, events.lua counts again.
local counters_whole, meta = pcall(unpack_counters, stored[2] or pack_counters{})
if not counters_whole then meta = unpack_counters(pack_counters{}) end
local paused, reply_bytes, failed_indexed = stored[3] == '1', tonumber(stored[4]) or 0, stored[5]
local flow_whole, flow = pcall(unpack_flow, stored[6] or pack_flow{})
if not flow_whole then flow = unpack_flow(pack_flow{}) end
local format = math.max(tonumber(stored[1]) or 0, PLAIN_FORMAT)

-- One command for each sorted set costs much less than one for each member. These
-- changes wait for flush, which removes first: between two, change an event once only.
local additions, removals = {}, {}

local function add(set, score, member)
  local list = additions[set]
  if not list then additions[set] = {score, member} return end
  local n = #list
  list[n + 1], list[n + 2] = score, member
end

local function remove(set, member)
  local list = removals[set]
  if list then list[#list + 1] = member else removals[set] = {member} end
end

local function flush()
  for set, members in pairs(removals) do redis.call('ZREM', base .. set, unpack(members)) end
  for set, members in pairs(additions) do redis.call('ZADD', base .. set, unpack(members)) end
  additions, removals = {}, {}
end

-- A full Redis refuses a script only at its first write, and only if that
-- write could take memory. Work that drains the backlog starts with one that can't.
-- A replica refuses this one too, so its stale data doesn't pass for an answer.
local function allow_when_full() redis.call('HDEL', KEYS[1], '') end

local holder_prefix = base .. 'k:'
local function serial_of(holder) return holder and string.sub(holder, 1, SERIAL_LEN) end
local function is_delivered(holder) return string.byte(holder, HOLDER_DELIVERED_AT) == 1 end

-- Reads many keys with one command. Returns a table of their holders, which has false for a free one.
local function read_holders(keys)
  local names, holders = {}, {}
  for i, key in ipairs(keys) do names[i] = holder_prefix .. key end
  for i, holder in ipairs(redis.call('MGET', unpack(names))) do holders[keys[i]] = holder end
  return holders
end

-- Redis is slow to turn a number into text, and a batch uses the same few times over and over.
local stamps = {}
local function stamp(time)
  stamps[time] = stamps[time] or string.format('%.0f', time)
  return stamps[time]
end

local function earliest(schedule)
  return tonumber(redis.call('ZRANGE', schedule, '0', '0', 'WITHSCORES')[2])
end
