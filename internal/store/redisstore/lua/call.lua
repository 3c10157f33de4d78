-- Every script starts with the constants and layouts that script.go writes, and then this. Times are microseconds.
-- ARGV[1] is the time, ARGV[2] the route's limits if the script needs them, and its own arguments follow.
local FIRST_ARG = 3
local now, limits = tonumber(ARGV[1]), ARGV[2] ~= '' and unpack_limits(ARGV[2])
if now == 0 then
  local clock = redis.call('TIME')
  now = clock[1] * 1000000 + clock[2]
end

-- Returns the arguments of each call in this run, which may have several.
local function merged_calls()
  local calls = {}
  for at = FIRST_ARG, #ARGV, ARGS_WIDTH do calls[#calls + 1] = read_args(at) end
  return calls
end

local function ok(fields) return append_result({'ok'}, fields or {}) end
