-- 100 tables that a constructor keys by item ids.
return function()
  local total = 0
  for _ = 1, 100 do
    local wanted = {[13005] = 2, [199999] = 1}
    total = total + wanted[13005]
  end
  return total
end
