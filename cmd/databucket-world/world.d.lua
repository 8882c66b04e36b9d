---@meta
-- What the script runner adds, for the Lua language server. It is never run.

---@class Player
local Player = {}

---Moves the player at the end of the tick.
---@param mapId integer
---@param instanceId? integer
---@return boolean exists whether there is such a map
function Player:Teleport(mapId, instanceId) end

---What a test drives. Scripts do not have it.
world = {}

---Logs in the character with this id, which is named "Player" and the id.
---@param id integer
---@param mapId? integer the first of -maps by default
---@param instanceId? integer
---@return Player
function world.login(id, mapId, instanceId) end

---@param player Player
---@param mapId integer
---@param instanceId? integer
function world.move(player, mapId, instanceId) end

---@param player Player
function world.logout(player) end

---Fires the chat event.
---@param player Player
---@param text string
---@param type? integer
---@param language? integer
---@return boolean allowed
---@return string text as the handlers have left it
function world.chat(player, text, type, language) end

---Ticks the world and every map, and moves the clock by each tick's diff.
---@param count? integer 1 by default
---@param milliseconds? integer each tick's diff; -diff by default
function world.tick(count, milliseconds) end

---Moves the clock of expiries and os.time, with no tick.
---@param time Expiry
function world.advance(time) end

---Returns the lines that were printed since the last call.
---@return string
function world.printed() end

---Returns scripts' errors since the last call, which then do not fail the test.
---@return string[]
function world.errors() end
