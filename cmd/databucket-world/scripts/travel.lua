-- A flag earned in one map is there in the next, with no code to carry it.
RegisterServerEvent(21, function(_, map, player)
  local id, from = map:GetMapId(), player:GetBucket("example_came_from")
  if from ~= "" then
    print("map " .. id .. ": " .. player:GetName() .. " arrives with the flag from map " .. from)
    player:DeleteBucket("example_came_from")
  elseif id ~= 1 then
    CreateLuaEvent(function()
      if player:Teleport(1) then player:SetBucket("example_came_from", id, "H1") end
    end, 300)
  end
end)
