-- Claims keys and stores events, each on its own. Takes any number of loneArgs.
-- Returns 'each', and then for each 'ok', 'full', 'unknown_path' or 'no_body', and an admitResult.
local calls, answers = merged_calls(), {'each'}

-- Makes the hash with a staged body the event's own, or deletes it. Returns whether the event has its body.
local function take_stage(a, wanted)
  local stage, event = base .. 's:' .. a.serial, event_prefix .. a.serial
  if redis.call('HSTRLEN', stage, 'body') ~= a.staged then return false end
  if wanted then
    redis.call('RENAME', stage, event)
    redis.call('PERSIST', event)
    a.body = nil
  else
    redis.call('DEL', stage)
  end
  return wanted
end

admission.look_up(calls)
for _, a in ipairs(calls) do
  local result = admission.recognize(a)
  local refused = not result and admission.refusal(a, 0, 0)
  local new = not result and not refused
  if a.staged > 0 and not take_stage(a, new) and new then
    refused = 'no_body'
  elseif new then
    admission.reserve(a)
    result = admission.enter(a)
  end
  answers[#answers + 1] = refused or 'ok'
  append_result(answers, result or {})
end
admission.close()
return answers
