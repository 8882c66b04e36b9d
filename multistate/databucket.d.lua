---@meta
-- Every call that scripts have, for the Lua language server (LuaLS). Add this file
-- to its setting workspace.library. It is never run: keep it out of the scripts' folder.

---@alias Text string|number a number stands for its text
---@alias Expiry string|integer seconds, or text such as "H24", "1h30m" or "F" (never)
---@alias Key string|number|boolean
---@alias Copyable nil|boolean|number|string|table without cycles, functions or handles
---@alias Cancel fun()

---@alias ServerEvent
---| 13 # world update (diff)
---| 14 # startup
---| 15 # shutdown
---| 16 # this state is closing
---| 17 # map create (map)
---| 18 # map destroy (map)
---| 21 # a player enters (map, player)
---| 22 # a player leaves (map, player)
---| 23 # map update (map, diff)
---| 33 # this state has opened

---@alias PlayerEvent
---| 3 # login (player)
---| 4 # logout (player)
---| 18 # chat (player, text, type, language); may return false, or a new text second
---| 28 # map change (player)

---@return integer id -1 in the world state and in compatibility mode
function GetStateMapId() end

---@return integer id 0 outside instances
function GetStateInstanceId() end

---@return Map? map nil in the world state and in compatibility mode
function GetStateMap() end

---@return boolean
function IsCompatibilityMode() end

---Finds a player who is logged in, from any state.
---@param id integer|string
---@return Player?
function GetPlayerByGUIDLow(id) end

---@param event ServerEvent
---@param fn fun(event: integer, ...: any)
---@param shots? integer how often it is called; 0, the default, is unlimited
---@return Cancel
function RegisterServerEvent(event, fn, shots) end

---@param event PlayerEvent
---@param fn fun(event: integer, player: Player, ...: any): boolean?, string?
---@param shots? integer how often it is called; 0, the default, is unlimited
---@return Cancel
function RegisterPlayerEvent(event, fn, shots) end

---@param topic Text
---@param fn fun(topic: string, value: any, fromMapId: integer, fromInstanceId: integer)
---@param shots? integer how often it is called; 0, the default, is unlimited
---@return Cancel
function RegisterStateMessage(topic, fn, shots) end

---Sends a copy of value for the receiver's next tick.
---@param topic Text
---@param value Copyable
---@param mapId? integer -1 is the world; without it, every state
---@param instanceId? integer
---@return boolean sent
---@return string? reason
function SendStateMessage(topic, value, mapId, instanceId) end

---Starts a timer.
---@param fn fun(id: integer, delay: integer, repeats: integer)
---@param delay integer|integer[] milliseconds, or {min, max}
---@param repeats? integer 1 by default; 0 is forever
---@return integer id
function CreateLuaEvent(fn, delay, repeats) end

---Stops a timer.
---@param id integer
function RemoveEventById(id) end

---@return integer milliseconds
function GetCurrTime() end

---@param old integer from GetCurrTime
---@return integer milliseconds
function GetTimeDiff(old) end

---Global buckets, and transactions.
eq = {}

---@param key Text
---@return string value "" if absent
function eq.get_data(key) end

---Stores a value, which is permanent unless it has an expiry.
---@param key Text
---@param value Text
---@param expiry? Expiry
function eq.set_data(key, value, expiry) end

---@param key Text
---@return boolean existed
function eq.delete_data(key) end

---@param key Text
---@return string time Unix time; "0" if permanent, "" if absent
function eq.get_data_expires(key) end

---@param key Text
---@return string seconds "" if permanent, "0" if absent
function eq.get_data_remaining(key) end

---Adds to a counter. The expiry applies only to a new one.
---@param key Text
---@param delta? integer 1 by default
---@param expiry? Expiry
---@return integer sum a string beyond 2^53
function eq.incr_data(key, delta, expiry) end

---Stores a value unless the bucket exists.
---@param key Text
---@param value? Text 1 by default
---@param expiry? Expiry
---@return boolean won
function eq.claim_data(key, value, expiry) end

---Stores new if the bucket holds old. "" also matches an absent bucket.
---@param key Text
---@param old Text
---@param new Text
---@param expiry? Expiry
---@return boolean swapped
function eq.swap_data(key, old, new, expiry) end

---Reads a bucket and deletes it. Only one caller gets the value.
---@param key Text
---@return string value "" if absent
function eq.take_data(key) end

---Stores a value without waiting for the database.
---@param key Text
---@param value Text
---@param expiry? Expiry
function eq.queue_set_data(key, value, expiry) end

---Adds to a counter without waiting for the database.
---@param key Text
---@param delta? integer 1 by default
---@param expiry? Expiry
function eq.queue_incr_data(key, delta, expiry) end

---Deletes a bucket without waiting for the database.
---@param key Text
function eq.queue_delete_data(key) end

---Runs fn as eq.transact does, unless the bucket receipt exists, and stores that with it.
---@param receipt Text
---@param fn fun()
---@param expiry? Expiry
---@return boolean ran
function eq.once_data(receipt, fn, expiry) end

---@param prefix? Text
---@return table<string, string> values by key
function eq.list_data(prefix) end

---Runs fn with all its bucket calls in one transaction. An error rolls it back, and is
---raised again. After a conflict fn runs again, with variables and tables as they were.
---@param fn fun(): ...
---@return any ... what fn returns
function eq.transact(fn) end

---Lists the n characters with the largest integer values, the largest first.
---@param key Text
---@param n integer
---@return {id: integer, value: integer}[]
function eq.top_data(key, n) end

---Calls fn in the tick after a global bucket changes. An absent one is "".
---@param key Text
---@param fn fun(key: string, value: string)
---@return Cancel
function eq.watch_data(key, fn) end

---Gives the buckets of a character that may be offline or elsewhere. It checks no hold.
---@param id integer|string
---@return Character
function eq.character(id) end

---Gives an expiry's length.
---@param expiry Expiry
---@return integer
function eq.seconds(expiry) end

---The same as eq.seconds.
---@param expiry Expiry
---@return integer
function eq.time_to_seconds(expiry) end

---Gives the zone of the map that the running handler concerns.
---@return Zone?
function eq.get_zone() end

---Anything that has buckets.
---@class Owner
local Owner = {}

---@param key Text
---@return string value "" if absent
function Owner:GetBucket(key) end

---Stores a value, which is permanent unless it has an expiry.
---@param key Text
---@param value Text
---@param expiry? Expiry
function Owner:SetBucket(key, value, expiry) end

---@param key Text
---@return boolean existed
function Owner:DeleteBucket(key) end

---@param key Text
---@return string time Unix time; "0" if permanent, "" if absent
function Owner:GetBucketExpires(key) end

---@param key Text
---@return string seconds "" if permanent, "0" if absent
function Owner:GetBucketRemaining(key) end

---Adds to a counter. The expiry applies only to a new one.
---@param key Text
---@param delta? integer 1 by default
---@param expiry? Expiry
---@return integer sum a string beyond 2^53
function Owner:IncrBucket(key, delta, expiry) end

---Stores a value unless the bucket exists.
---@param key Text
---@param value? Text 1 by default
---@param expiry? Expiry
---@return boolean won
function Owner:ClaimBucket(key, value, expiry) end

---Stores new if the bucket holds old. "" also matches an absent bucket.
---@param key Text
---@param old Text
---@param new Text
---@param expiry? Expiry
---@return boolean swapped
function Owner:SwapBucket(key, old, new, expiry) end

---Reads a bucket and deletes it. Only one caller gets the value.
---@param key Text
---@return string value "" if absent
function Owner:TakeBucket(key) end

---Stores a value without waiting for the database.
---@param key Text
---@param value Text
---@param expiry? Expiry
function Owner:QueueSetBucket(key, value, expiry) end

---Adds to a counter without waiting for the database.
---@param key Text
---@param delta? integer 1 by default
---@param expiry? Expiry
function Owner:QueueIncrBucket(key, delta, expiry) end

---Deletes a bucket without waiting for the database.
---@param key Text
function Owner:QueueDeleteBucket(key) end

---Runs fn as eq.transact does, unless the bucket receipt exists, and stores that with it.
---@param receipt Text
---@param fn fun()
---@param expiry? Expiry
---@return boolean ran
function Owner:OnceBucket(receipt, fn, expiry) end

---@param prefix? Text
---@return table<string, string> values by key
function Owner:ListBuckets(prefix) end

---Gives this owner's place among those of its kind, by the largest integer value.
---@param key Text
---@return integer? place from 1
function Owner:GetBucketRank(key) end

---@class Zone: Owner

---@class Character: Owner
local Character = {}

---@return integer id
function Character:GetGUIDLow() end

---@class Player: Owner
local Player = {}

---@return string
function Player:GetName() end

---@return integer
function Player:GetLevel() end

---@return integer id the character id
function Player:GetGUIDLow() end

---@return Map map where the player is now
function Player:GetMap() end

---@return integer
function Player:GetMapId() end

---@return integer
function Player:GetInstanceId() end

---Starts a timer that goes on in this state wherever the player moves, until logout.
---@param fn fun(id: integer, delay: integer, repeats: integer, player: Player)
---@param delay integer|integer[] milliseconds, or {min, max}
---@param repeats? integer 1 by default; 0 is forever
---@return integer id
function Player:RegisterEvent(fn, delay, repeats) end

---Stops one of the player's timers, in whichever state.
---@param id integer
function Player:RemoveEventById(id) end

---Stops all the player's timers.
function Player:RemoveEvents() end

---@return Bot[]
function Player:GetBots() end

---@return Data
function Player:Data() end

---Loads the buckets of the player and its bots afresh.
---@return boolean
function Player:ReloadDataBuckets() end

---@param key Text
---@return string value "" if absent
function Player:GetAccountBucket(key) end

---Stores a value, which is permanent unless it has an expiry.
---@param key Text
---@param value Text
---@param expiry? Expiry
function Player:SetAccountBucket(key, value, expiry) end

---@param key Text
---@return boolean existed
function Player:DeleteAccountBucket(key) end

---@param key Text
---@return string time Unix time; "0" if permanent, "" if absent
function Player:GetAccountBucketExpires(key) end

---@param key Text
---@return string seconds "" if permanent, "0" if absent
function Player:GetAccountBucketRemaining(key) end

---Adds to a counter. The expiry applies only to a new one.
---@param key Text
---@param delta? integer 1 by default
---@param expiry? Expiry
---@return integer sum a string beyond 2^53
function Player:IncrAccountBucket(key, delta, expiry) end

---Stores a value unless the bucket exists.
---@param key Text
---@param value? Text 1 by default
---@param expiry? Expiry
---@return boolean won
function Player:ClaimAccountBucket(key, value, expiry) end

---Stores new if the bucket holds old. "" also matches an absent bucket.
---@param key Text
---@param old Text
---@param new Text
---@param expiry? Expiry
---@return boolean swapped
function Player:SwapAccountBucket(key, old, new, expiry) end

---Reads a bucket and deletes it. Only one caller gets the value.
---@param key Text
---@return string value "" if absent
function Player:TakeAccountBucket(key) end

---Stores a value without waiting for the database.
---@param key Text
---@param value Text
---@param expiry? Expiry
function Player:QueueSetAccountBucket(key, value, expiry) end

---Adds to a counter without waiting for the database.
---@param key Text
---@param delta? integer 1 by default
---@param expiry? Expiry
function Player:QueueIncrAccountBucket(key, delta, expiry) end

---Deletes a bucket without waiting for the database.
---@param key Text
function Player:QueueDeleteAccountBucket(key) end

---Runs fn as eq.transact does, unless the bucket receipt exists, and stores that with it.
---@param receipt Text
---@param fn fun()
---@param expiry? Expiry
---@return boolean ran
function Player:OnceAccountBucket(receipt, fn, expiry) end

---@param prefix? Text
---@return table<string, string> values by key
function Player:ListAccountBuckets(prefix) end

---Gives this owner's place among those of its kind, by the largest integer value.
---@param key Text
---@return integer? place from 1
function Player:GetAccountBucketRank(key) end

---@class Object
local Object = {}

---@return string
function Object:GetName() end

---@return integer
function Object:GetEntry() end

---@class Transport: Object

---@class NPC: Object, Owner

---@class Bot: Object, Owner
local Bot = {}

---Loads the bot's buckets afresh.
---@return boolean
function Bot:ReloadBotDataBuckets() end

---Loads its player's buckets afresh.
---@return boolean
function Bot:ReloadBotOwnerDataBuckets() end

---@class Map
local Map = {}

---@return integer
function Map:GetMapId() end

---@return integer
function Map:GetInstanceId() end

---@return boolean
function Map:IsArena() end

---@return boolean
function Map:IsBattleground() end

---@return boolean
function Map:IsDungeon() end

---@return Player[]
function Map:GetPlayers() end

---@return Transport[]
function Map:GetTransports() end

---@return NPC[]
function Map:GetNPCs() end

---@return Data
function Map:Data() end

---Values in memory, outside any state. They end with their map or player.
---@class Data
local Data = {}

---@param ... Key the path
---@return any copy
function Data:Get(...) end

---@param ... Copyable the path, and then the value; nil deletes
function Data:Set(...) end

---@return table copy
function Data:AsTable() end
