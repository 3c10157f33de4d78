-- Reads one event. Takes getArgs. Returns 'not_found', or a foundEvent.
local serial = read_args(FIRST_ARG).serial
local e = load(serial)
if not e then return {'not_found'} end
local answer = ok()
answer[#answer + 1] = read_event(serial, e, e.size <= MAX_INLINE_BYTES and 'all' or 'head')
return answer
