RegisterServerEvent(21, function(_, map, player) -- a player enters a map
  local visits = player:IncrBucket("example_visits")
  local name = player:GetTitle() .. " " .. player:GetName()
  CreateLuaEvent(function() print("Welcome, " .. name .. ". This is visit " .. visits .. ".") end, 200)
end)
