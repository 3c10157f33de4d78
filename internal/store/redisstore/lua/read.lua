-- For the scripts that return events.

-- Returns an event as a foundEvent, and how many bytes of it are in there. `parts` is 'none', 'head' for all
-- but the body, or 'all'. It changes e, so store e before.
local function read_event(serial, e, parts)
  local key = event_prefix .. serial
  e.serial, e.unread, e.body_apart = serial, parts == 'none', parts == 'head'
  if e.unread then return append_event({}, e), 0 end
  local fields = e.not_a_hash and {} or redis.call('HMGET', key, 'superseded', 'envelope', 'progress', parts == 'all' and 'body' or '')
  e.superseded, e.envelope, e.progress, e.body = fields[1], fields[2], fields[3], fields[4]
  e.body_lost = e.not_a_hash or not e.body and redis.call('HEXISTS', key, 'body') == 0
  e.body_apart = e.body_apart and not e.body_lost
  return append_event({}, e), #(e.envelope or '') + #(e.progress or '') + #(e.body or '')
end
