#include "lib/inspect/signature.h"

#include <endian.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/buffer.h"
#include "base/library.h"

enum {
    MAX_SIGNATURE_FILE = 32 << 10,
};

struct public_key {
    char algorithm[2];
    uint8_t id[8];
    uint8_t key[crypto_sign_PUBLICKEYBYTES];
};

struct signature_file {
    struct {
        char algorithm[2]; /* "ED" signs a BLAKE2b hash of the data, "Ed" the data itself */
        uint8_t key_id[8];
        uint8_t signature[crypto_sign_BYTES];
    } data;
    const char *comment;
    uint8_t comment_signature[crypto_sign_BYTES];
};

static struct {
    LIBRARY_FUNCTION(sodium_init);
    LIBRARY_FUNCTION(crypto_generichash);
    LIBRARY_FUNCTION(crypto_sign_verify_detached);
} sodium;

int signature_load(void)
{
    static const struct library_symbol symbols[] = {
        LIBRARY_SYMBOL(sodium, sodium_init),
        LIBRARY_SYMBOL(sodium, crypto_generichash),
        LIBRARY_SYMBOL(sodium, crypto_sign_verify_detached),
    };
    if (library_load("libsodium.so.23", symbols, COUNT_OF(symbols)) < 0)
        return -1;
    return sodium.sodium_init() < 0 ? fail("libsodium could not start") : 0;
}

static bool decode_exactly(const char *text, void *out, size_t wanted)
{
    size_t size;
    const char *bytes = base64_decode(text, strlen(text), &size);
    if (!bytes || size != wanted)
        return false;
    memcpy(out, bytes, size);
    return true;
}

static int read_key(const char *text, struct public_key *key)
{
    if (decode_exactly(text, key, sizeof *key) && memcmp(key->algorithm, "Ed", 2) == 0)
        return 0;
    /* Not quoted: it may be a secret key, pasted by mistake. */
    return fail("not a minisign public key; give the second line of the .pub file");
}

int signature_check_key(const char *key)
{
    struct public_key parsed;
    return read_key(key, &parsed);
}

static int read_signature(const char *text, struct signature_file *file)
{
    size_t size = strlen(text);
    if (size > MAX_SIGNATURE_FILE)
        return fail("the signature is larger than %d bytes", MAX_SIGNATURE_FILE);
    if (!strchr(text, ':'))
        text = base64_decode(text, strlen(text), &size);
    strings lines = strings_split(text ? text : "", "\r\n");
    if (lines.count != 4 || !decode_exactly(lines.items[1], &file->data, sizeof file->data) ||
        !(file->comment = text_after(lines.items[2], "trusted comment: ")) ||
        !decode_exactly(lines.items[3], file->comment_signature, sizeof file->comment_signature) ||
        file->data.algorithm[0] != 'E' || (file->data.algorithm[1] | ' ') != 'd')
        return fail("the signature is not a minisign signature file");
    return 0;
}

static bool is_valid(const struct signature_file *file, const uint8_t *key, const void *data,
                     size_t size)
{
    uint8_t hash[crypto_generichash_BYTES_MAX];
    if (file->data.algorithm[1] == 'D') {
        if (sodium.crypto_generichash(hash, sizeof hash, data, size, NULL, 0) != 0)
            return false;
        data = hash;
        size = sizeof hash;
    }
    AUTO_BUFFER struct buffer sealed = {0};
    buffer_add(&sealed, file->data.signature, sizeof file->data.signature);
    buffer_add_text(&sealed, file->comment);
    return sodium.crypto_sign_verify_detached(file->data.signature, data, size, key) == 0 &&
           sodium.crypto_sign_verify_detached(file->comment_signature, (uint8_t *)sealed.data,
                                              sealed.size, key) == 0;
}

int signature_verify(strings keys, const char *signature, const void *data, size_t size,
                     const char **key_id)
{
    struct signature_file file;
    if (read_signature(signature ? signature : "", &file) < 0 || signature_load() < 0)
        return -1;
    uint64_t number;
    memcpy(&number, file.data.key_id, sizeof number);
    const char *id = arena_format("%016" PRIX64, le64toh(number));
    bool known = false;
    EACH(text, keys) {
        struct public_key key;
        if (read_key(*text, &key) < 0)
            return -1;
        if (memcmp(key.id, file.data.key_id, sizeof key.id) != 0)
            continue;
        known = true;
        if (is_valid(&file, key.key, size ? data : "", size)) {
            *key_id = id;
            return 0;
        }
    }
    if (known)
        return fail("the signature by key %s does not match the code", id);
    return fail("the code is signed by key %s, which the policy does not list", id);
}
