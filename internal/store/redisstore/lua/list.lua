-- Reads a page of some indexes, newest first, or the front of a line. Takes pageArgs. Returns a foundEvent for each.
local a, answer, page, room = read_args(FIRST_ARG), ok(), {}, MAX_LIST_BYTES
local high, low = '(' .. a.prefix .. a.before, '[' .. a.prefix .. a.from
for index in string.gmatch(a.index, '%S+') do
  local found = a.line and redis.call('ZRANGEBYLEX', base .. index, low, high, 'LIMIT', 0, a.limit) or redis.call('ZREVRANGEBYLEX', base .. index, high, low, 'LIMIT', 0, a.limit)
  local merged, i, j = {}, 1, 1
  while #merged < a.limit and (page[i] or found[j]) do
    if not found[j] or page[i] and precedes(found[j], page[i]) then
      merged[#merged + 1], i = page[i], i + 1
    else
      merged[#merged + 1], j = string.sub(found[j], -SERIAL_LEN), j + 1
    end
  end
  page = merged
end
for i = 1, #page do
  local e = load(page[i])
  if e then
    local whole = a.bodies and e.size <= math.min(room, MAX_INLINE_BYTES)
    room = room - (whole and e.size or 0)
    answer[#answer + 1] = read_event(page[i], e, whole and 'all' or 'head')
  end
end
return answer
