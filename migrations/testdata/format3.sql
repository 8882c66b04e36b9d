-- A dump of a database that release df9fa0c made and wrote to. Never edit it.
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
) ENGINE=InnoDB AUTO_INCREMENT=17 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci
$$
INSERT INTO `data_buckets` VALUES (2,'epic','2',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (3,'pop','{\"flags\":{\"air\":\"1\",\"fire\":\"7.10\"}}',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (4,'épée','it\'s ⚔ ',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (5,'empty','',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (7,'stance','healer',0,0,0,0,7,0,0)
$$
INSERT INTO `data_buckets` VALUES (8,'spawns','3',0,0,0,1001,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (9,'bank','100',0,5,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (10,'door','open',0,0,0,0,0,202,9)
$$
INSERT INTO `data_buckets` VALUES (11,'season','winter',4000000001,0,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (12,'kills','6',0,0,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (13,'reward','4OS27XZY5STMO6J74SSQKMJYVP',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (14,'closed',NULL,1,0,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (15,'banned',NULL,1,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (16,'gold','15',0,0,42,0,0,0,0)
$$
CREATE TRIGGER databucket_history_insert AFTER INSERT ON data_buckets FOR EACH ROW BEGIN
DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;
IF NOT (NEW.value IS NULL AND NEW.expires <=> 1) THEN
IF @databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, NULL, NULL, IF(TRUE, COALESCE(NEW.value, ''), NULL), IF(TRUE, COALESCE(NEW.expires, 0), NULL), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, LEFT(NEW.`key`, 32)), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, REVERSE(RIGHT(NEW.`key`, 32))));
ELSE
BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION, SQLWARNING BEGIN END;
SET @databucket_1 = 0, @databucket_2 = X'', @databucket_3 = X'', @databucket_4 = X'';
SET @databucket_1 = CAST(@databucket_operation AS SIGNED);
SET @databucket_2 = CAST(LEFT(CONVERT(@databucket_author USING utf8mb4), 100) AS BINARY);
SET @databucket_3 = CAST(LEFT(CONVERT(@databucket_reason USING utf8mb4), 500) AS BINARY);
SET @databucket_4 = CAST(LEFT(CONVERT(@databucket_command USING utf8mb4), 200) AS BINARY);
END;
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail, operation, author, reason, command) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, NULL, NULL, IF(TRUE, COALESCE(NEW.value, ''), NULL), IF(TRUE, COALESCE(NEW.expires, 0), NULL), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, LEFT(NEW.`key`, 32)), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, REVERSE(RIGHT(NEW.`key`, 32))), @databucket_1, @databucket_2, @databucket_3, @databucket_4);
END IF;
END IF;
END
$$
CREATE TRIGGER databucket_history_update AFTER UPDATE ON data_buckets FOR EACH ROW BEGIN
DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;
IF CAST(OLD.value AS BINARY) <> CAST(NEW.value AS BINARY) AND @databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL AND (NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id) AND (CAST(OLD.`key` AS BINARY), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id) <=> (CAST(NEW.`key` AS BINARY), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id) THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, OLD.value, COALESCE(OLD.expires, 0), NEW.value, COALESCE(NEW.expires, 0), NULL);
ELSEIF NOT ((CAST(OLD.`key` AS BINARY), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id) <=> (CAST(NEW.`key` AS BINARY), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id)) THEN
IF EXISTS (SELECT 1 FROM data_buckets AS b WHERE b.id = NEW.id AND (CAST(b.`key` AS BINARY), b.account_id, b.character_id, b.npc_id, b.bot_id, b.zone_id, b.instance_id) <=> (CAST(NEW.`key` AS BINARY), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id)) THEN
IF NOT (OLD.value IS NULL AND OLD.expires <=> 1) THEN
IF @databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(OLD.`key`, ''), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id, IF(TRUE, COALESCE(OLD.value, ''), NULL), IF(TRUE, COALESCE(OLD.expires, 0), NULL), NULL, NULL, IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, LEFT(OLD.`key`, 32)), IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, REVERSE(RIGHT(OLD.`key`, 32))));
ELSE
BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION, SQLWARNING BEGIN END;
SET @databucket_1 = 0, @databucket_2 = X'', @databucket_3 = X'', @databucket_4 = X'';
SET @databucket_1 = CAST(@databucket_operation AS SIGNED);
SET @databucket_2 = CAST(LEFT(CONVERT(@databucket_author USING utf8mb4), 100) AS BINARY);
SET @databucket_3 = CAST(LEFT(CONVERT(@databucket_reason USING utf8mb4), 500) AS BINARY);
SET @databucket_4 = CAST(LEFT(CONVERT(@databucket_command USING utf8mb4), 200) AS BINARY);
END;
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail, operation, author, reason, command) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(OLD.`key`, ''), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id, IF(TRUE, COALESCE(OLD.value, ''), NULL), IF(TRUE, COALESCE(OLD.expires, 0), NULL), NULL, NULL, IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, LEFT(OLD.`key`, 32)), IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, REVERSE(RIGHT(OLD.`key`, 32))), @databucket_1, @databucket_2, @databucket_3, @databucket_4);
END IF;
END IF;
IF NOT (NEW.value IS NULL AND NEW.expires <=> 1) THEN
IF @databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, NULL, NULL, IF(TRUE, COALESCE(NEW.value, ''), NULL), IF(TRUE, COALESCE(NEW.expires, 0), NULL), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, LEFT(NEW.`key`, 32)), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, REVERSE(RIGHT(NEW.`key`, 32))));
ELSE
BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION, SQLWARNING BEGIN END;
SET @databucket_1 = 0, @databucket_2 = X'', @databucket_3 = X'', @databucket_4 = X'';
SET @databucket_1 = CAST(@databucket_operation AS SIGNED);
SET @databucket_2 = CAST(LEFT(CONVERT(@databucket_author USING utf8mb4), 100) AS BINARY);
SET @databucket_3 = CAST(LEFT(CONVERT(@databucket_reason USING utf8mb4), 500) AS BINARY);
SET @databucket_4 = CAST(LEFT(CONVERT(@databucket_command USING utf8mb4), 200) AS BINARY);
END;
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail, operation, author, reason, command) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, NULL, NULL, IF(TRUE, COALESCE(NEW.value, ''), NULL), IF(TRUE, COALESCE(NEW.expires, 0), NULL), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, LEFT(NEW.`key`, 32)), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, REVERSE(RIGHT(NEW.`key`, 32))), @databucket_1, @databucket_2, @databucket_3, @databucket_4);
END IF;
END IF;
END IF;
ELSEIF CAST(COALESCE(OLD.value, '') AS BINARY) <> CAST(COALESCE(NEW.value, '') AS BINARY) OR (COALESCE(OLD.expires, 0) ^ COALESCE(NEW.expires, 0)) NOT IN (0, 1 << 30) THEN
IF @databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, IF(NOT (OLD.value IS NULL AND OLD.expires <=> 1), COALESCE(OLD.value, ''), NULL), IF(NOT (OLD.value IS NULL AND OLD.expires <=> 1), COALESCE(OLD.expires, 0), NULL), IF(NOT (NEW.value IS NULL AND NEW.expires <=> 1), COALESCE(NEW.value, ''), NULL), IF(NOT (NEW.value IS NULL AND NEW.expires <=> 1), COALESCE(NEW.expires, 0), NULL), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, LEFT(NEW.`key`, 32)), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, REVERSE(RIGHT(NEW.`key`, 32))));
ELSE
BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION, SQLWARNING BEGIN END;
SET @databucket_1 = 0, @databucket_2 = X'', @databucket_3 = X'', @databucket_4 = X'';
SET @databucket_1 = CAST(@databucket_operation AS SIGNED);
SET @databucket_2 = CAST(LEFT(CONVERT(@databucket_author USING utf8mb4), 100) AS BINARY);
SET @databucket_3 = CAST(LEFT(CONVERT(@databucket_reason USING utf8mb4), 500) AS BINARY);
SET @databucket_4 = CAST(LEFT(CONVERT(@databucket_command USING utf8mb4), 200) AS BINARY);
END;
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail, operation, author, reason, command) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(NEW.`key`, ''), NEW.account_id, NEW.character_id, NEW.npc_id, NEW.bot_id, NEW.zone_id, NEW.instance_id, IF(NOT (OLD.value IS NULL AND OLD.expires <=> 1), COALESCE(OLD.value, ''), NULL), IF(NOT (OLD.value IS NULL AND OLD.expires <=> 1), COALESCE(OLD.expires, 0), NULL), IF(NOT (NEW.value IS NULL AND NEW.expires <=> 1), COALESCE(NEW.value, ''), NULL), IF(NOT (NEW.value IS NULL AND NEW.expires <=> 1), COALESCE(NEW.expires, 0), NULL), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, LEFT(NEW.`key`, 32)), IF((NEW.account_id OR NEW.character_id OR NEW.npc_id OR NEW.bot_id OR NEW.zone_id OR NEW.instance_id), NULL, REVERSE(RIGHT(NEW.`key`, 32))), @databucket_1, @databucket_2, @databucket_3, @databucket_4);
END IF;
END IF;
END
$$
CREATE TRIGGER databucket_history_delete AFTER DELETE ON data_buckets FOR EACH ROW BEGIN
DECLARE CONTINUE HANDLER FOR 1146, 1054, 1364, 1142, 1143, 1114, 1264, 1366, 1406 BEGIN END;
IF NOT (OLD.value IS NULL AND OLD.expires <=> 1) THEN
IF @databucket_operation IS NULL AND @databucket_author IS NULL AND @databucket_reason IS NULL THEN
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(OLD.`key`, ''), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id, IF(TRUE, COALESCE(OLD.value, ''), NULL), IF(TRUE, COALESCE(OLD.expires, 0), NULL), NULL, NULL, IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, LEFT(OLD.`key`, 32)), IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, REVERSE(RIGHT(OLD.`key`, 32))));
ELSE
BEGIN
DECLARE CONTINUE HANDLER FOR SQLEXCEPTION, SQLWARNING BEGIN END;
SET @databucket_1 = 0, @databucket_2 = X'', @databucket_3 = X'', @databucket_4 = X'';
SET @databucket_1 = CAST(@databucket_operation AS SIGNED);
SET @databucket_2 = CAST(LEFT(CONVERT(@databucket_author USING utf8mb4), 100) AS BINARY);
SET @databucket_3 = CAST(LEFT(CONVERT(@databucket_reason USING utf8mb4), 500) AS BINARY);
SET @databucket_4 = CAST(LEFT(CONVERT(@databucket_command USING utf8mb4), 200) AS BINARY);
END;
INSERT INTO databucket_history (at, who, `key`, account_id, character_id, npc_id, bot_id, zone_id, instance_id, old_value, old_expires, new_value, new_expires, key_head, key_tail, operation, author, reason, command) VALUES (UTC_TIMESTAMP(6) + INTERVAL IF(TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)) BETWEEN 0 AND 600000000, TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6)), 0) MICROSECOND, USER(), COALESCE(OLD.`key`, ''), OLD.account_id, OLD.character_id, OLD.npc_id, OLD.bot_id, OLD.zone_id, OLD.instance_id, IF(TRUE, COALESCE(OLD.value, ''), NULL), IF(TRUE, COALESCE(OLD.expires, 0), NULL), NULL, NULL, IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, LEFT(OLD.`key`, 32)), IF((OLD.account_id OR OLD.character_id OR OLD.npc_id OR OLD.bot_id OR OLD.zone_id OR OLD.instance_id), NULL, REVERSE(RIGHT(OLD.`key`, 32))), @databucket_1, @databucket_2, @databucket_3, @databucket_4);
END IF;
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
  `operation` bigint(20) DEFAULT NULL,
  `author` varchar(100) DEFAULT NULL,
  `reason` varchar(500) DEFAULT NULL,
  `command` varchar(200) DEFAULT NULL,
  `key_tail` varchar(32) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `key_head` varchar(32) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT '',
  PRIMARY KEY (`id`),
  KEY `by_time` (`at`),
  KEY `by_owner` (`account_id`,`character_id`,`npc_id`,`bot_id`,`zone_id`,`instance_id`),
  KEY `by_operation` (`operation`,`id`),
  KEY `by_key_head` (`key_head`),
  KEY `by_key_tail` (`key_tail`)
) ENGINE=InnoDB AUTO_INCREMENT=18 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin
$$
INSERT INTO `databucket_history` VALUES (-1,'2026-12-31 09:16:44.471532','','',NULL,0,0,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'')
$$
INSERT INTO `databucket_history` VALUES (1,'2026-12-31 09:16:44.482307','databucket@127.0.0.1','epic',0,42,0,0,0,0,NULL,NULL,'1',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (2,'2026-12-31 09:16:44.483099','databucket@127.0.0.1','epic',0,42,0,0,0,0,'1',0,'2',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (3,'2026-12-31 09:16:44.484365','databucket@127.0.0.1','pop',0,42,0,0,0,0,NULL,NULL,'{\"flags\":{\"air\":\"1\"}}',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (4,'2026-12-31 09:16:44.485479','databucket@127.0.0.1','pop',0,42,0,0,0,0,'{\"flags\":{\"air\":\"1\"}}',0,'{\"flags\":{\"air\":\"1\",\"fire\":\"7.10\"}}',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (5,'2026-12-31 09:16:44.486603','databucket@127.0.0.1','épée',0,42,0,0,0,0,NULL,NULL,'it\'s ⚔ ',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (6,'2026-12-31 09:16:44.488243','databucket@127.0.0.1','empty',0,42,0,0,0,0,NULL,NULL,'',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (7,'2026-12-31 09:16:44.488819','databucket@127.0.0.1','sword',0,42,0,0,0,0,NULL,NULL,'1',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (8,'2026-12-31 09:16:44.489282','databucket@127.0.0.1','sword',0,42,0,0,0,0,'1',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (9,'2026-12-31 09:16:44.489924','databucket@127.0.0.1','stance',0,0,0,7,0,0,NULL,NULL,'healer',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (10,'2026-12-31 09:16:44.490693','databucket@127.0.0.1','spawns',0,0,1001,0,0,0,NULL,NULL,'3',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (11,'2026-12-31 09:16:44.492107','databucket@127.0.0.1','bank',5,0,0,0,0,0,NULL,NULL,'100',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (12,'2026-12-31 09:16:44.492835','databucket@127.0.0.1','door',0,0,0,0,202,9,NULL,NULL,'open',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (13,'2026-12-31 09:16:44.493311','databucket@127.0.0.1','season',0,0,0,0,0,0,NULL,NULL,'winter',4000000001,NULL,NULL,NULL,NULL,'nosaes','season')
$$
INSERT INTO `databucket_history` VALUES (14,'2026-12-31 09:16:44.494094','databucket@127.0.0.1','kills',0,0,0,0,0,0,NULL,NULL,'6',0,NULL,NULL,NULL,NULL,'sllik','kills')
$$
INSERT INTO `databucket_history` VALUES (15,'2026-12-31 09:16:44.497902','databucket@127.0.0.1','reward',0,42,0,0,0,0,NULL,NULL,'4OS27XZY5STMO6J74SSQKMJYVP',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (16,'2026-12-31 09:16:44.498015','databucket@127.0.0.1','gold',0,42,0,0,0,0,NULL,NULL,'10',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
INSERT INTO `databucket_history` VALUES (17,'2026-12-31 09:16:44.500280','databucket@127.0.0.1','gold',0,42,0,0,0,0,'10',0,'15',0,NULL,NULL,NULL,NULL,NULL,NULL)
$$
CREATE TABLE `databucket_holds` (
  `kind` enum('client','bot','zone') NOT NULL,
  `owner` bigint(20) unsigned NOT NULL,
  `token` bigint(20) unsigned NOT NULL,
  `writes` bigint(20) unsigned NOT NULL DEFAULT 0,
  PRIMARY KEY (`kind`,`owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci
$$
INSERT INTO `databucket_holds` VALUES ('client',42,4106952427958864003,0)
$$
CREATE TABLE `databucket_receipts` (
  `id` bigint(20) unsigned NOT NULL,
  `batch` bigint(20) unsigned NOT NULL,
  `checks` bigint(20) unsigned NOT NULL DEFAULT 0,
  `written` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci
$$
INSERT INTO `databucket_receipts` VALUES (187905336754112016,1,0,1798708604)
$$
CREATE TABLE `databucket_version` (
  `id` bigint(20) unsigned NOT NULL AUTO_INCREMENT,
  `version_id` bigint(20) NOT NULL,
  `is_applied` tinyint(1) NOT NULL,
  `tstamp` datetime DEFAULT current_timestamp(),
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=5 DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci
$$
INSERT INTO `databucket_version` VALUES (1,0,1,'2026-12-31 09:16:44')
$$
INSERT INTO `databucket_version` VALUES (2,1,1,'2026-12-31 09:16:44')
$$
INSERT INTO `databucket_version` VALUES (3,2,1,'2026-12-31 09:16:44')
$$
INSERT INTO `databucket_version` VALUES (4,3,1,'2026-12-31 09:16:44')
