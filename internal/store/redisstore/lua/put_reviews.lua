-- Stores decisions, in the place of any with the same serials. Takes any number of reviewArgs.
allow_when_full()
for _, a in ipairs(merged_calls()) do
  local serial = string.sub(a.review, 1, SERIAL_LEN)
  redis.call('ZREMRANGEBYLEX', base .. 'reviews', '[' .. serial, '(' .. serial .. '~')
  redis.call('ZADD', base .. 'reviews', 0, a.review)
end
return ok()
