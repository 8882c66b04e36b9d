-- Who holds each client, bot and zone, for Store.Acquire. A zone's owner is its
-- id times 65,536, plus its instance. On a cluster, each write of the holder adds
-- to writes. Deleting a row makes its holder's writes fail. There is no Down.

-- +goose NO TRANSACTION
-- +goose Up
CREATE TABLE IF NOT EXISTS databucket_holds (
  kind   enum('client', 'bot', 'zone') NOT NULL,
  owner  bigint unsigned NOT NULL,
  token  bigint unsigned NOT NULL,
  writes bigint unsigned NOT NULL DEFAULT 0,
  PRIMARY KEY (kind, owner)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
