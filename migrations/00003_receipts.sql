-- The last batch that each sender of a Queue has committed, so that it can learn
-- the outcome of a commit whose reply was lost. Each such look adds to checks.
-- written is the server's Unix time, for Purge. There is no Down.

-- +goose NO TRANSACTION
-- +goose Up
CREATE TABLE IF NOT EXISTS databucket_receipts (
  id      bigint unsigned NOT NULL,
  batch   bigint unsigned NOT NULL,
  checks  bigint unsigned NOT NULL DEFAULT 0,
  written bigint NOT NULL,
  PRIMARY KEY (id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
