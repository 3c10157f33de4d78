-- Compares serials by their bytes, as sorted sets do. Lua's own < goes by the server's locale, in which some letters are out of order.
local function precedes(a, b)
  for i = 1, SERIAL_LEN do
    local x, y = string.byte(a, i), string.byte(b, i)
    if x ~= y then return (x or 0) < (y or 0) end
  end
  return false
end
