#include "base/digest.h"

#include <nettle/base16.h>
#include <nettle/md5.h>

void hasher_begin(struct hasher *hasher)
{
    sha256_init(&hasher->state);
}

void hasher_add(struct hasher *hasher, const void *data, size_t size)
{
    if (size)
        sha256_update(&hasher->state, size, data);
}

struct digest hasher_end(struct hasher *hasher)
{
    uint8_t bytes[SHA256_DIGEST_SIZE];
    struct digest digest = {{0}};
    sha256_digest(&hasher->state, sizeof bytes, bytes);
    base16_encode_update(digest.hex, sizeof bytes, bytes);
    return digest;
}

struct digest digest_of(const void *data, size_t size)
{
    struct hasher hasher;
    hasher_begin(&hasher);
    hasher_add(&hasher, data, size);
    return hasher_end(&hasher);
}

struct digest digest_md5_of(const void *data, size_t size)
{
    struct md5_ctx state;
    uint8_t bytes[MD5_DIGEST_SIZE];
    struct digest digest = {{0}};
    md5_init(&state);
    if (size)
        md5_update(&state, size, data);
    md5_digest(&state, sizeof bytes, bytes);
    base16_encode_update(digest.hex, sizeof bytes, bytes);
    return digest;
}
