-- The current EQEmu table. Its updater looks for these names, in this order.
-- An existing table has been adopted before this runs. There is no Down.

-- +goose NO TRANSACTION
-- +goose Up
CREATE TABLE IF NOT EXISTS data_buckets (
  id           bigint unsigned NOT NULL AUTO_INCREMENT,
  `key`        varchar(100) DEFAULT NULL,
  value        text,
  expires      int unsigned DEFAULT 0,
  account_id   bigint unsigned DEFAULT 0,
  character_id bigint unsigned NOT NULL DEFAULT 0,
  npc_id       int unsigned NOT NULL DEFAULT 0,
  bot_id       int unsigned NOT NULL DEFAULT 0,
  zone_id      smallint unsigned NOT NULL DEFAULT 0,
  instance_id  smallint unsigned NOT NULL DEFAULT 0,
  PRIMARY KEY (id),
  UNIQUE KEY `keys` (`key`, character_id, npc_id, bot_id, account_id, zone_id, instance_id),
  KEY idx_account_id_key (account_id, `key`),
  KEY idx_instance_id (instance_id),
  KEY idx_zone_instance_expires (zone_id, instance_id, expires),
  KEY idx_character_expires (character_id, expires),
  KEY idx_bot_expires (bot_id, expires),
  KEY idx_expires (expires)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_general_ci;
