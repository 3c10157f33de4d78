-- Reads a page of decisions, newest first. Each starts with its serial. Returns {'ok', decisions}.
local from, before, limit = text(), text(), number()
return {'ok', redis.call('ZREVRANGEBYLEX', base .. 'reviews', '(' .. before, '[' .. from, 'LIMIT', 0, limit)}
