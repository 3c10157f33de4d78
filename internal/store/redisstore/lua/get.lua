-- Reads one event. Returns {'not_found'} or {'ok', event}.
local event = read_event(text(), true)
if not event[1] then return {'not_found'} end
return {'ok', event}
