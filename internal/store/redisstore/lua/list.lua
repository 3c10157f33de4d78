-- Reads a page of an index, newest first. Returns {'ok', serial, event, serial, event, ...}.
local name, prefix, from, before, limit = text(), text(), text(), text(), number()
local reply = {'ok'}
for _, member in ipairs(redis.call('ZREVRANGEBYLEX', base .. name, '(' .. prefix .. before, '[' .. prefix .. from, 'LIMIT', 0, limit)) do
  local serial = string.sub(member, #prefix + 1)
  local event = read_event(serial, false)
  if event[1] then
    table.insert(reply, serial)
    table.insert(reply, event)
  end
end
return reply
