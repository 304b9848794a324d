/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes certificates for the tests of TLS. */

#include "tests/unit/pki.h"

#include <glib.h>
#include <gnutls/x509.h>
#include <time.h>

#include "base/alloc.h"
#include "tests/unit/test.h"

#define HOUR_SECONDS ((time_t) 3600)
#define must(call) assert_true((call) >= 0)

typedef struct Pair {
        gnutls_x509_crt_t certificate;
        gnutls_x509_privkey_t key;
} Pair;

static Pair pair_new(void) {
        Pair pair;

        must(gnutls_x509_crt_init(&pair.certificate));
        must(gnutls_x509_privkey_init(&pair.key));
        return pair;
}

static void pair_done(Pair *pair) {
        gnutls_x509_crt_deinit(pair->certificate);
        gnutls_x509_privkey_deinit(pair->key);
}

static Pair pair_load(const char *file) {
        _cleanup_free_ char *certificate = xasprintf("%s.pem", file), *key = xasprintf("%s.key", file);
        Pair pair = pair_new();
        gnutls_datum_t data;

        must(gnutls_load_file(certificate, &data));
        must(gnutls_x509_crt_import(pair.certificate, &data, GNUTLS_X509_FMT_PEM));
        gnutls_free(data.data);
        must(gnutls_load_file(key, &data));
        must(gnutls_x509_privkey_import(pair.key, &data, GNUTLS_X509_FMT_PEM));
        gnutls_free(data.data);
        return pair;
}

static void save(const char *file, const char *suffix, gnutls_datum_t data) {
        _cleanup_free_ char *path = xasprintf("%s%s", file, suffix);

        assert_true(g_file_set_contents_full(path, (char *) data.data, data.size, 0, 0600, NULL));
        gnutls_free(data.data);
}

void pki_issue(Issue issue) {
        static uint8_t serial;
        _cleanup_(pair_done) Pair pair = pair_new();
        gnutls_x509_crt_t certificate = pair.certificate;
        const char *name = issue.common_name ? issue.common_name : issue.file;
        time_t now = time(NULL);
        gnutls_datum_t data;

        serial++;
        must(gnutls_x509_privkey_generate(
                pair.key, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
        must(gnutls_x509_privkey_export2(pair.key, GNUTLS_X509_FMT_PEM, &data));
        save(issue.file, ".key", data);

        must(gnutls_x509_crt_set_version(certificate, 3));
        must(gnutls_x509_crt_set_serial(certificate, &serial, 1));
        must(gnutls_x509_crt_set_key(certificate, pair.key));
        must(gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name, strlen(name)));
        must(gnutls_x509_crt_set_activation_time(certificate, now - 2 * HOUR_SECONDS));
        must(gnutls_x509_crt_set_expiration_time(certificate,
                                                 issue.expired ? now - HOUR_SECONDS : now + HOUR_SECONDS));
        must(gnutls_x509_crt_set_basic_constraints(certificate, !issue.issuer, -1));
        for (const char **other = issue.names; *other; other++)
                must(gnutls_x509_crt_set_subject_alt_name(
                        certificate, GNUTLS_SAN_DNSNAME, *other, strlen(*other), GNUTLS_FSAN_APPEND));
        if (issue.client_only)
                must(gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_CLIENT, false));

        if (issue.issuer) {
                _cleanup_(pair_done) Pair issuer = pair_load(issue.issuer);

                must(gnutls_x509_crt_sign2(
                        certificate, issuer.certificate, issuer.key, GNUTLS_DIG_SHA256, 0));
        } else
                must(gnutls_x509_crt_sign2(certificate, certificate, pair.key, GNUTLS_DIG_SHA256, 0));
        must(gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &data));
        save(issue.file, ".pem", data);
}

void pki_revoke(const char *issuer, const char *file, const char *path) {
        _cleanup_(pair_done) Pair authority = pair_load(issuer), revoked = pair_load(file);
        time_t now = time(NULL);
        gnutls_x509_crl_t list;
        gnutls_datum_t data;

        must(gnutls_x509_crl_init(&list));
        must(gnutls_x509_crl_set_version(list, 2));
        must(gnutls_x509_crl_set_this_update(list, now - HOUR_SECONDS));
        must(gnutls_x509_crl_set_next_update(list, now + HOUR_SECONDS));
        must(gnutls_x509_crl_set_crt(list, revoked.certificate, now - HOUR_SECONDS));
        must(gnutls_x509_crl_sign2(list, authority.certificate, authority.key, GNUTLS_DIG_SHA256, 0));
        must(gnutls_x509_crl_export2(list, GNUTLS_X509_FMT_PEM, &data));
        save(path, "", data);
        gnutls_x509_crl_deinit(list);
}
