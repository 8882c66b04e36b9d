-- A dump of a database that release 0dc2046 made and wrote to. Never edit it.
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
) ENGINE=InnoDB AUTO_INCREMENT=14 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci
$$
INSERT INTO `data_buckets` VALUES (1,'epic','2',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (3,'pop','{\"flags\":{\"air\":\"1\",\"fire\":\"7.10\"}}',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (5,'épée','it\'s ⚔ ',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (6,'empty','',0,0,42,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (8,'stance','healer',0,0,0,0,7,0,0)
$$
INSERT INTO `data_buckets` VALUES (9,'spawns','3',0,0,0,1001,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (10,'bank','100',0,5,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (11,'door','open',0,0,0,0,0,202,9)
$$
INSERT INTO `data_buckets` VALUES (12,'season','winter',4000000000,0,0,0,0,0,0)
$$
INSERT INTO `data_buckets` VALUES (13,'kills','6',0,0,0,0,0,0,0)
$$
CREATE TABLE `databucket_version` (
  `id` bigint(20) unsigned NOT NULL AUTO_INCREMENT,
  `version_id` bigint(20) NOT NULL,
  `is_applied` tinyint(1) NOT NULL,
  `tstamp` datetime DEFAULT current_timestamp(),
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=latin1 COLLATE=latin1_swedish_ci
$$
INSERT INTO `databucket_version` VALUES (1,0,1,'2026-12-31 09:16:36')
$$
INSERT INTO `databucket_version` VALUES (2,1,1,'2026-12-31 09:16:36')
