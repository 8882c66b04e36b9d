-- The expiry applies only when the counter is made, so it restarts each day.
RegisterPlayerEvent(3, function(_, player)
  print("world: " .. player:GetName() .. " is login " .. eq.incr_data("example_logins", 1, "D1") .. " of the day")
end)
