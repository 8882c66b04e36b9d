-- This folder loads in the world state only, so each announcement is made once.
RegisterStateMessage("announce", function(_, text) print("world: " .. text) end)
