-- A list of 100,000, filled and read.
return function()
  local list, sum = {}, 0
  for i = 1, 100000 do list[i] = i end
  for i = 1, #list do sum = sum + list[i] end
  return sum
end
