-- Both sides of a trade commit together, whichever maps the players are in.
-- It returns whether the giver had enough.
function GiveTokens(giver, taker, amount)
  return eq.transact(function()
    if (tonumber(giver:GetBucket("example_tokens")) or 0) < amount then return false end
    giver:IncrBucket("example_tokens", -amount)
    taker:IncrBucket("example_tokens", amount)
    -- This function may run again after a conflict, but the message goes out once.
    SendStateMessage("announce", giver:GetName() .. " gave away " .. amount .. " tokens", -1)
    return true
  end)
end

-- "#give 42 10" gives character 42 ten tokens, even if it is offline.
RegisterPlayerEvent(18, function(_, player, text)
  local id, amount = text:match("^#give ([1-9]%d*) ([1-9]%d*)$")
  if not id then return end
  if not GiveTokens(player, GetPlayerByGUIDLow(id) or eq.character(id), tonumber(amount)) then
    print(player:GetName() .. " has too few tokens")
  end
  return false
end)
