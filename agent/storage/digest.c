/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Hashes files, and remembers the results in memory and in the state directory. */

#include "agent/storage/digest.h"

#include <glib.h>
#include <gnutls/crypto.h>
#include <limits.h>

#include "agent/store/state-file.h"
#include "base/alloc.h"
#include "base/string-cache.h"
#include "base/text.h"
#include "base/units.h"

#define SHA256_BYTES 32
/* Above any base image or installation medium. Reading more would disturb the host's VMs for too long. */
#define DIGEST_BYTES_MAX (128 * GIB)
#define DIGESTS_IN_MEMORY 1024
/* A smaller file is read again in no time. Seed ISOs come and go with their VMs, and would fill the
 * directory. */
#define KEPT_BYTES_MIN (16 * MIB)

static char directory[PATH_MAX];
static StringCache in_memory = { .capacity = DIGESTS_IN_MEMORY };

void digests_keep_in(const char *state_directory) {
        (void) g_snprintf(directory, sizeof directory, "%s/digests", state_directory);
}

static void hash_chunk(const void *data, size_t size, void *hash) {
        if (gnutls_hash(hash, data, size) < 0)
                abort();
}

static char *compute(HostFile *file) {
        uint8_t digest[SHA256_BYTES];
        gnutls_hash_hd_t hash;

        if (gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) < 0)
                return NULL;

        int r = host_file_read(file, 0, hash_chunk, hash, NULL);
        gnutls_hash_deinit(hash, digest);
        host_file_release(file);

        g_autofree char *text = g_base64_encode(digest, sizeof digest);
        return r < 0 ? NULL : xstrdup(text);
}

/* One file for each path. It holds `key`, which has the file's version, and then the digest. */
static char *compute_once(HostFile *file, const char *key) {
        g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, file->path, -1),
                        *kept = NULL;
        _cleanup_free_ char *path = xasprintf("%s/%s", directory, name);

        if (isempty(directory) || file->bytes < KEPT_BYTES_MIN)
                return compute(file);
        if (g_file_get_contents(path, &kept, NULL, NULL) && g_str_has_prefix(kept, key))
                return xstrdup(kept + strlen(key));

        char *digest = compute(file);
        _cleanup_free_ char *text = xasprintf("%s%s", key, strempty(digest));
        if (digest)
                (void) state_file_write(path, text, NULL);
        return digest;
}

char *file_digest(HostFile *file) {
        _cleanup_free_ char *key = xasprintf("%s\n%s\n", strempty(file->version), file->path);

        if (file->bytes > DIGEST_BYTES_MAX)
                return NULL;

        /* The VMs of a drain share their bases, so all but one thread wait for its result. */
        host_file_release(file);
        _cleanup_path_lock_ PathLock *lock = path_lock("digest", file->path);
        char *digest = string_cache_get(&in_memory, key) ?: compute_once(file, key);
        if (digest)
                string_cache_put(&in_memory, key, digest);
        return digest;
}
