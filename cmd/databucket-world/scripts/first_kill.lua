-- The dragon dies in every map at the same moment. Exactly one may claim it.
RegisterServerEvent(21, function(_, map, player)
  if map:Data():Get("fighting") then return end
  map:Data():Set("fighting", true)
  local name, id = player:GetName(), map:GetMapId()
  CreateLuaEvent(function()
    if eq.claim_data("example_first_kill", name, "H1") then
      SendStateMessage("announce", name .. " made the server-first kill, in map " .. id, -1)
    else
      print("map " .. id .. ": " .. name .. " is too late; " .. eq.get_data("example_first_kill") .. " was first")
    end
  end, 100)
end)
