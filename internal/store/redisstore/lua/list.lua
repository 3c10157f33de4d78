-- Reads a page of an index, newest first. Takes pageArgs. Returns a foundEvent for each.
local a, answer = read_args(FIRST_ARG), ok()
for _, member in ipairs(redis.call('ZREVRANGEBYLEX', base .. a.index, '(' .. a.prefix .. a.before, '[' .. a.prefix .. a.from, 'LIMIT', 0, a.limit)) do
  local serial = string.sub(member, #a.prefix + 1)
  local e = load(serial)
  if e then answer[#answer + 1] = read_event(serial, e, 'head') end
end
return answer
