-- Both sides of a trade commit together, whichever maps the players are in.
-- It returns whether the giver had enough.
function GiveTokens(giver, taker, amount, key)
  return eq.transact(function()
    if (tonumber(giver:GetBucket("example_tokens")) or 0) < amount then return false end
    giver:IncrBucket("example_tokens", -amount)
    taker:IncrBucket(key or "example_tokens", amount)
    -- This function may run again after a conflict, but the message goes out once.
    SendStateMessage("announce", giver:GetName() .. " gave away " .. amount .. " tokens", -1)
    return true
  end)
end

-- "#give 42 10" gives character 42 ten tokens. One who is offline or in another
-- process collects them later, from a key that nothing else sets.
RegisterPlayerEvent(18, function(_, player, text)
  local id, amount = text:match("^#give ([1-9]%d*) ([1-9]%d*)$")
  if not id then return end
  local taker, key = GetPlayerByGUIDLow(id), "example_tokens"
  if not taker then taker, key = eq.character(id), "example_tokens_owed" end
  if not GiveTokens(player, taker, tonumber(amount), key) then
    print(player:GetName() .. " has too few tokens")
  end
  return false
end)

RegisterServerEvent(21, function(_, _, player)
  if player:GetBucket("example_tokens_owed") == "" then return end
  eq.transact(function() player:IncrBucket("example_tokens", tonumber(player:TakeBucket("example_tokens_owed")) or 0) end)
end)
