/* What reading and editing TOML must agree on. */
#pragma once

#define TOML_BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define TOML_MARK " # added by agentsbx setup"
