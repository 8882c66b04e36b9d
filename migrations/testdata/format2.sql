-- A dump of a database that release 4abca25 made and wrote to. Never edit it.
CREATE TABLE `data_buckets` (
  `id` bigint(20) unsigned NOT NULL AUTO_INCREMENT,
  `key` varchar(100) DEFAULT NULL,
  `value` text DEFAULT NULL,
  `expires` int(10) unsigned DEFAULT 0,
  `account_id` bigint(20) unsigned DEFAULT 0,
  `character_id` bigint(20) unsigned NOT NULL DEFAULT 0,
  `npc_id` int(10) unsigned NOT NULL DEFAULT 0,
  `bot_id` int(10) unsigned NOT NULL DEFAULT 0,
  `zone_id` smallint(5) unsigned NOT NULL DEFAULT 0,
  `instance_id` smallint(5) unsigned NOT NULL DEFAULT 0,
  PRIMARY KEY (`id`),
  UNIQUE KEY `keys` (`key`,`character_id`,`npc_id`,`bot_id`,`account_id`,`zone_id`,`instance_id`),
  KEY `idx_account_id_key` (`account_id`,`key`),
  KEY `idx_instance_id` (`instance_id`),
  KEY `idx_zone_instance_expires` (`zone_id`,`instance_id`,`expires`),
  KEY `idx_character_expires` (`character_id`,`expires`),
  KEY `idx_bot_expires` (`bot_id`,`expires`),
  KEY `idx_expires` (`expires`)
) ENGINE=InnoDB AUTO_INCREMENT=16 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci
$$
INSERT INTO `data_buckets` VALUES (1,'epic','2',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (2,'pop','{\"flags\":{\"air\":\"1\",\"fire\":\"7.10\"}}',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (3,'épée','it\'s ⚔ ',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (4,'empty','',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (6,'stance','healer',0,0,0,0,7,0,0)
$$
INSERT INTO `data_buckets` VALUES (7,'spawns','3',0,0,0,1001,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (8,'bank','100',0,5,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (9,'door','open',0,0,0,0,0,202,9)
$$
INSERT INTO `data_buckets` VALUES (10,'season','winter',4000000001,0,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (11,'kills','6',0,0,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (12,'reward','SCNDXIWOWHSNKFRKPDF7QU3HRS',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (15,'gold','10',0,0,42,0,0,0,0)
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
CREATE TABLE `databucket_history` (
  `id` bigint(20) NOT NULL AUTO_INCREMENT,
  `at` datetime(6) NOT NULL,
  `who` varchar(512) NOT NULL DEFAULT '',
  `key` varchar(255) NOT NULL DEFAULT '',
  `account_id` bigint(20) unsigned DEFAULT NULL,
  `character_id` bigint(20) unsigned NOT NULL DEFAULT 0,
  `npc_id` int(10) unsigned NOT NULL DEFAULT 0,
  `bot_id` int(10) unsigned NOT NULL DEFAULT 0,
  `zone_id` smallint(5) unsigned NOT NULL DEFAULT 0,
  `instance_id` smallint(5) unsigned NOT NULL DEFAULT 0,
  `old_value` longtext DEFAULT NULL,
  `old_expires` int(10) unsigned DEFAULT NULL,
  `new_value` longtext DEFAULT NULL,
  `new_expires` int(10) unsigned DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_time` (`at`),
  KEY `by_owner` (`account_id`,`character_id`,`npc_id`,`bot_id`,`zone_id`,`instance_id`)
) ENGINE=InnoDB AUTO_INCREMENT=17 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin
$$
INSERT INTO `databucket_history` VALUES (-1,'2026-12-31 09:16:39.299537','','',NULL,0,0,0,0,0,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (1,'2026-12-31 09:16:39.306728','databucket@127.0.0.1','epic',0,42,0,0,0,0,NULL,NULL,'1',0)
$$
INSERT INTO `databucket_history` VALUES (2,'2026-12-31 09:16:39.308290','databucket@127.0.0.1','epic',0,42,0,0,0,0,'1',0,'2',0)
$$
INSERT INTO `databucket_history` VALUES (3,'2026-12-31 09:16:39.309162','databucket@127.0.0.1','pop',0,42,0,0,0,0,NULL,NULL,'{\"flags\":{\"air\":\"1\"}}',0)
$$
INSERT INTO `databucket_history` VALUES (4,'2026-12-31 09:16:39.310758','databucket@127.0.0.1','pop',0,42,0,0,0,0,'{\"flags\":{\"air\":\"1\"}}',0,'{\"flags\":{\"air\":\"1\",\"fire\":\"7.10\"}}',0)
$$
INSERT INTO `databucket_history` VALUES (5,'2026-12-31 09:16:39.311778','databucket@127.0.0.1','épée',0,42,0,0,0,0,NULL,NULL,'it\'s ⚔ ',0)
$$
INSERT INTO `databucket_history` VALUES (6,'2026-12-31 09:16:39.312270','databucket@127.0.0.1','empty',0,42,0,0,0,0,NULL,NULL,'',0)
$$
INSERT INTO `databucket_history` VALUES (7,'2026-12-31 09:16:39.312646','databucket@127.0.0.1','sword',0,42,0,0,0,0,NULL,NULL,'1',0)
$$
INSERT INTO `databucket_history` VALUES (8,'2026-12-31 09:16:39.313026','databucket@127.0.0.1','sword',0,42,0,0,0,0,'1',0,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (9,'2026-12-31 09:16:39.313644','databucket@127.0.0.1','stance',0,0,0,7,0,0,NULL,NULL,'healer',0)
$$
INSERT INTO `databucket_history` VALUES (10,'2026-12-31 09:16:39.314075','databucket@127.0.0.1','spawns',0,0,1001,0,0,0,NULL,NULL,'3',0)
$$
INSERT INTO `databucket_history` VALUES (11,'2026-12-31 09:16:39.314435','databucket@127.0.0.1','bank',5,0,0,0,0,0,NULL,NULL,'100',0)
$$
INSERT INTO `databucket_history` VALUES (12,'2026-12-31 09:16:39.314736','databucket@127.0.0.1','door',0,0,0,0,202,9,NULL,NULL,'open',0)
$$
INSERT INTO `databucket_history` VALUES (13,'2026-12-31 09:16:39.315291','databucket@127.0.0.1','season',0,0,0,0,0,0,NULL,NULL,'winter',4000000001)
$$
INSERT INTO `databucket_history` VALUES (14,'2026-12-31 09:16:39.315965','databucket@127.0.0.1','kills',0,0,0,0,0,0,NULL,NULL,'6',0)
$$
INSERT INTO `databucket_history` VALUES (15,'2026-12-31 09:16:39.320546','databucket@127.0.0.1','reward',0,42,0,0,0,0,NULL,NULL,'SCNDXIWOWHSNKFRKPDF7QU3HRS',0)
$$
INSERT INTO `databucket_history` VALUES (16,'2026-12-31 09:16:39.320630','databucket@127.0.0.1','gold',0,42,0,0,0,0,NULL,NULL,'10',0)
$$
CREATE TABLE `databucket_holds` (
  `kind` enum('client','bot','zone') NOT NULL,
  `owner` bigint(20) unsigned NOT NULL,
  `token` bigint(20) unsigned NOT NULL,
  `writes` bigint(20) unsigned NOT NULL DEFAULT 0,
  PRIMARY KEY (`kind`,`owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci
$$
INSERT INTO `databucket_holds` VALUES ('client',42,5661411798429803039,0)
$$
CREATE TABLE `databucket_version` (
  `id` bigint(20) unsigned NOT NULL AUTO_INCREMENT,
  `version_id` bigint(20) NOT NULL,
  `is_applied` tinyint(1) NOT NULL,
  `tstamp` datetime DEFAULT current_timestamp(),
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci
$$
INSERT INTO `databucket_version` VALUES (1,0,1,'2026-12-31 09:16:39')
$$
INSERT INTO `databucket_version` VALUES (2,1,1,'2026-12-31 09:16:39')
$$
INSERT INTO `databucket_version` VALUES (3,2,1,'2026-12-31 09:16:39')
