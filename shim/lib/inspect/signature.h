/* minisign signatures, checked with libsodium. */
#pragma once

#include "base/text.h"

/* For a process that will lose sight of the host's libraries before it verifies. */
int signature_load(void);
/* `key` is the base64 line of a public key file. */
int signature_check_key(const char *key);
/* `signature` is the text of a .minisig file, or that text in base64. *key_id names the signer. */
int signature_verify(strings keys, const char *signature, const void *data, size_t size,
                     const char **key_id);
