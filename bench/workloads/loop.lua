-- Arithmetic, calls and a list.
local function gcd(a, b)
  while b ~= 0 do a, b = b, a % b end
  return a
end

return function()
  local sum, list = 0, {}
  for i = 1, 2000 do
    sum = sum + i * 2 - i / 4
    list[#list + 1] = gcd(i, 360)
  end
  for round = 1, 10 do
    for i = 1, #list do
      if list[i] > round then sum = sum + list[i] else sum = sum - 1 end
    end
  end
  return sum
end
