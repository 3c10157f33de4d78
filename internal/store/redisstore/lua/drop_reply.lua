-- Takes the reply from a finished event's key. Takes dropReplyArgs.
local a = read_args(FIRST_ARG)
allow_when_full()
drop_reply(a.key, a.serial)
return ok()
