-- Reads a page of decisions, newest first. Takes pageArgs. Returns each as it is stored.
local a, answer = read_args(FIRST_ARG), ok()
for _, review in ipairs(redis.call('ZREVRANGEBYLEX', base .. a.index, '(' .. a.before, '[' .. a.from, 'LIMIT', 0, a.limit)) do
  answer[#answer + 1] = review
end
return answer
