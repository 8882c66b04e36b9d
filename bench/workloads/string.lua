-- What quests do with chat lines, keys and lists.
return function()
  local total = 0
  for i = 1, 300 do
    local line = string.format("Hail, %s! I bring %d gems worth %.2f gold for quest_%03d", "Soandso", i, i * 1.25, i)
    local said = line:lower()
    if said:find("hail") and not said:find("farewell", 1, true) then total = total + 1 end
    local gems, worth = line:match("(%d+) gems worth ([%d.]+)")
    for word in line:gmatch("%a+") do total = total + #word end
    local key = line:gsub("%s+", "_"):sub(1, 20) .. "-" .. gems
    total = total + #key + #worth + #("="):rep(i % 20) + key:upper():byte(3)
  end
  return total
end
