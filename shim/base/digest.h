/* SHA-256, from nettle. */
#pragma once

#include <nettle/sha2.h>
#include <stddef.h>

struct digest {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

struct hasher {
    struct sha256_ctx state;
};

void hasher_begin(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *data, size_t size);
struct digest hasher_end(struct hasher *hasher);
struct digest digest_of(const void *data, size_t size);
/* MD5, only for comparing with dpkg's records. */
struct digest digest_md5_of(const void *data, size_t size);
