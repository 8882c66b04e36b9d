-- 100 hand-ins, each of which counts items in a table keyed by their ids.
local offered = {13005, 199999, 1001, 13005}

return function()
  local kinds = 0
  for _ = 1, 100 do
    local counts = {}
    for _, id in ipairs(offered) do counts[id] = (counts[id] or 0) + 1 end
    for _ in pairs(counts) do kinds = kinds + 1 end
  end
  return kinds
end
