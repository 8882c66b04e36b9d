-- The statements with which release 4abca25 enabled history. Never edit them.
CREATE TABLE IF NOT EXISTS databucket_history (
		id bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
		at datetime(6) NOT NULL,
		who varchar(512) NOT NULL DEFAULT '',
		`key` varchar(255) NOT NULL DEFAULT '',
		account_id bigint unsigned,
		character_id bigint unsigned NOT NULL DEFAULT 0,
		npc_id int unsigned NOT NULL DEFAULT 0,
		bot_id int unsigned NOT NULL DEFAULT 0,
		zone_id smallint unsigned NOT NULL DEFAULT 0,
		instance_id smallint unsigned NOT NULL DEFAULT 0,
		old_value longtext, old_expires int unsigned,
		new_value longtext, new_expires int unsigned,
		KEY by_time (at),
		KEY by_owner (account_id, character_id, npc_id, bot_id, zone_id, instance_id)
	) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin
$$
CREATE TRIGGER databucket_history_insert AFTER INSERT ON data_buckets FOR EACH ROW BEGIN
DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;
IF NOT (NEW.value IS NULL AND NEW.expires <=> 1) THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, NULL, NULL, IF(TRUE, COALESCE(NEW.value, ''), NULL), IF(TRUE, COALESCE(NEW.expires, 0), NULL));
END IF;
END
$$
CREATE TRIGGER databucket_history_update AFTER UPDATE ON data_buckets FOR EACH ROW BEGIN
DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;
IF NOT ((CAST(OLD.`key` AS BINARY), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id) <=> (CAST(NEW.`key` AS BINARY), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id)) THEN
IF EXISTS (SELECT 1 FROM data_buckets AS b WHERE b.id = NEW.id AND (CAST(b.`key` AS BINARY), b.account_id, b.character_id, b.npc_id, b.bot_id, b.zone_id, b.instance_id) <=> (CAST(NEW.`key` AS BINARY), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id)) THEN
IF NOT (OLD.value IS NULL AND OLD.expires <=> 1) THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(OLD.`key`, ''), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id, IF(TRUE, COALESCE(OLD.value, ''), NULL), IF(TRUE, COALESCE(OLD.expires, 0), NULL), NULL, NULL);
END IF;
IF NOT (NEW.value IS NULL AND NEW.expires <=> 1) THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, NULL, NULL, IF(TRUE, COALESCE(NEW.value, ''), NULL), IF(TRUE, COALESCE(NEW.expires, 0), NULL));
END IF;
END IF;
ELSEIF CAST(COALESCE(OLD.value, '') AS BINARY) <> CAST(COALESCE(NEW.value, '') AS BINARY) OR (COALESCE(OLD.expires, 0) ^ COALESCE(NEW.expires, 0)) NOT IN (0, 1 << 30) THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, IF(NOT (OLD.value IS NULL AND OLD.expires <=> 1), COALESCE(OLD.value, ''), NULL), IF(NOT (OLD.value IS NULL AND OLD.expires <=> 1), COALESCE(OLD.expires, 0), NULL), IF(NOT (NEW.value IS NULL AND NEW.expires <=> 1), COALESCE(NEW.value, ''), NULL), IF(NOT (NEW.value IS NULL AND NEW.expires <=> 1), COALESCE(NEW.expires, 0), NULL));
END IF;
END
$$
CREATE TRIGGER databucket_history_delete AFTER DELETE ON data_buckets FOR EACH ROW BEGIN
DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;
IF NOT (OLD.value IS NULL AND OLD.expires <=> 1) THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(OLD.`key`, ''), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id, IF(TRUE, COALESCE(OLD.value, ''), NULL), IF(TRUE, COALESCE(OLD.expires, 0), NULL), NULL, NULL);
END IF;
END
$$
INSERT INTO databucket_history (id, at) VALUES (-1, UTC_TIMESTAMP(6))
