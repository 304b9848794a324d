/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Loads this host's X.509 certificates, and checks those that peers present, through GnuTLS. */

#include "dbus/peer/certificates.h"

#include <errno.h>
#include <glib.h>
#include <gnutls/x509.h>
#include <unistd.h>

#include "base/alloc.h"

/* A host's certificate and a few intermediate CAs. */
#define CHAIN_MAX 8
#define NAME_BYTES_MAX 256

DEFINE_CLEANUP(TlsCredentials *, tls_credentials_unref)
DEFINE_CLEANUP(gnutls_x509_crt_t, gnutls_x509_crt_deinit)

static bool is_absent(const char *path) {
        return isempty(path) || (access(path, F_OK) < 0 && errno == ENOENT);
}

/* GnuTLS would only say "Error while reading file". */
static int check_readable(const char *what, const char *path, Error *error) {
        if (access(strempty(path), R_OK) == 0)
                return 0;

        int r = -errno;
        return error_set(error,
                         r,
                         "Can't read the %s %s: %s. Peers need it; see \"larsctl certificates --help\".",
                         what,
                         strempty(path),
                         strerror(-r));
}

static int
load_authority(gnutls_certificate_credentials_t credentials, const CertificatePaths *paths, Error *error) {
        int r = check_readable("CA certificate", paths->ca, error);
        if (r < 0)
                return r;
        if (gnutls_certificate_set_x509_trust_file(credentials, paths->ca, GNUTLS_X509_FMT_PEM) <= 0)
                return error_set(error, -EINVAL, "%s holds no CA certificate in PEM format.", paths->ca);

        if (is_absent(paths->crl))
                return 0;
        r = check_readable("revocation list", paths->crl, error);
        if (r < 0)
                return r;
        if (gnutls_certificate_set_x509_crl_file(credentials, paths->crl, GNUTLS_X509_FMT_PEM) <= 0)
                return error_set(error,
                                 -EINVAL,
                                 "%s holds no revocation list in PEM format; replace or remove it.",
                                 paths->crl);
        return 0;
}

static int load_credentials(gnutls_certificate_credentials_t *credentials,
                            const CertificatePaths *paths,
                            const char *certificate,
                            const char *key,
                            Error *error) {
        if (gnutls_certificate_allocate_credentials(credentials) < 0)
                abort();

        int r = load_authority(*credentials, paths, error);
        if (r >= 0)
                r = check_readable("certificate", certificate, error);
        if (r >= 0)
                r = check_readable("private key", key, error);
        if (r < 0)
                return r;

        r = gnutls_certificate_set_x509_key_file(*credentials, certificate, key, GNUTLS_X509_FMT_PEM);
        if (r < 0)
                return error_set(error,
                                 -EINVAL,
                                 "%s and %s are not a certificate and its key in PEM format: %s",
                                 certificate,
                                 key,
                                 gnutls_strerror(r));
        return 0;
}

static gnutls_x509_crt_t own_certificate(gnutls_certificate_credentials_t credentials) {
        _cleanup_(gnutls_x509_crt_deinitp) gnutls_x509_crt_t certificate = NULL;
        gnutls_datum_t data;

        if (gnutls_certificate_get_crt_raw(credentials, 0, 0, &data) < 0 ||
            gnutls_x509_crt_init(&certificate) < 0 ||
            gnutls_x509_crt_import(certificate, &data, GNUTLS_X509_FMT_DER) < 0)
                return NULL;
        return TAKE_PTR(certificate);
}

static usec_t expiry_of(gnutls_certificate_credentials_t credentials) {
        _cleanup_(gnutls_x509_crt_deinitp) gnutls_x509_crt_t certificate = own_certificate(credentials);
        time_t seconds = certificate ? gnutls_x509_crt_get_expiration_time(certificate) : 0;

        return seconds > 0 ? (usec_t) seconds * USEC_PER_SEC : USEC_INFINITY;
}

int tls_credentials_load(const CertificatePaths *paths, TlsCredentials **ret, Error *error) {
        _cleanup_(tls_credentials_unrefp) TlsCredentials *credentials = g_atomic_rc_box_new0(TlsCredentials);
        bool one_pair = is_absent(paths->client_certificate) || is_absent(paths->client_key);

        int r = load_credentials(&credentials->server, paths, paths->certificate, paths->key, error);
        if (r >= 0)
                r = load_credentials(&credentials->client,
                                     paths,
                                     one_pair ? paths->certificate : paths->client_certificate,
                                     one_pair ? paths->key : paths->client_key,
                                     error);
        if (r < 0)
                return r;

        credentials->certificate = own_certificate(credentials->server);
        credentials->expires_usec = MIN(expiry_of(credentials->server), expiry_of(credentials->client));
        *ret = TAKE_PTR(credentials);
        return 0;
}

TlsCredentials *tls_credentials_ref(TlsCredentials *credentials) {
        return g_atomic_rc_box_acquire(credentials);
}

static void tls_credentials_done(void *pointer) {
        TlsCredentials *credentials = pointer;

        g_clear_pointer(&credentials->server, gnutls_certificate_free_credentials);
        g_clear_pointer(&credentials->client, gnutls_certificate_free_credentials);
        g_clear_pointer(&credentials->certificate, gnutls_x509_crt_deinit);
}

void tls_credentials_unref(TlsCredentials *credentials) {
        if (credentials)
                g_atomic_rc_box_release_full(credentials, tls_credentials_done);
}

bool tls_credentials_have_name(const TlsCredentials *credentials, const char *name) {
        return credentials->certificate &&
               gnutls_x509_crt_check_hostname2(
                       credentials->certificate, name, GNUTLS_VERIFY_DO_NOT_ALLOW_WILDCARDS);
}

/* Returns a certificate of the other end's chain, or NULL past its end. */
static gnutls_x509_crt_t presented_certificate(gnutls_session_t session, unsigned index) {
        _cleanup_(gnutls_x509_crt_deinitp) gnutls_x509_crt_t certificate = NULL;
        unsigned length = 0;
        const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &length);

        if (!chain || index >= length || gnutls_x509_crt_init(&certificate) < 0 ||
            gnutls_x509_crt_import(certificate, &chain[index], GNUTLS_X509_FMT_DER) < 0)
                return NULL;
        return TAKE_PTR(certificate);
}

static const char *describe_status(unsigned status) {
        if (status & GNUTLS_CERT_REVOKED)
                return "has been revoked";
        if (status & GNUTLS_CERT_SIGNER_NOT_FOUND)
                return "is not from this host's CA";
        if (status & GNUTLS_CERT_EXPIRED)
                return "has expired; renew it";
        if (status & GNUTLS_CERT_NOT_ACTIVATED)
                return "is not valid yet; check both clocks";
        if (status & GNUTLS_CERT_INSECURE_ALGORITHM)
                return "uses an insecure algorithm; issue a new one";
        return "is not validly signed by this host's CA";
}

int certificate_verify(const TlsCredentials *credentials, gnutls_session_t session, Error *error) {
        gnutls_x509_crt_t chain[CHAIN_MAX];
        gnutls_x509_trust_list_t authorities;
        unsigned length = 0, status = 0;

        for (; length < CHAIN_MAX; length++) {
                chain[length] = presented_certificate(session, length);
                if (!chain[length])
                        break;
        }
        if (length == 0)
                return error_set(error, -EACCES, "It showed no certificate.");

        gnutls_certificate_get_trust_list(credentials->server, &authorities);
        int r = gnutls_x509_trust_list_verify_crt(authorities, chain, length, 0, &status, NULL);
        for (unsigned i = 0; i < length; i++)
                gnutls_x509_crt_deinit(chain[i]);

        if (r < 0 || status != 0)
                return error_set(error, -EACCES, "Its certificate %s.", describe_status(status));
        return 0;
}

static bool common_name(gnutls_x509_crt_t certificate, char name[static NAME_BYTES_MAX]) {
        size_t size = NAME_BYTES_MAX;

        return gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &size) >=
                       0 &&
               strlen(name) == size;
}

static bool has_alternative_names(gnutls_x509_crt_t certificate) {
        size_t size = 0;

        return gnutls_x509_crt_get_subject_alt_name(certificate, 0, NULL, &size, NULL) !=
               GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE;
}

bool certificate_has_name(gnutls_session_t session, const char *name) {
        _cleanup_(gnutls_x509_crt_deinitp) gnutls_x509_crt_t certificate = presented_certificate(session, 0);
        char common[NAME_BYTES_MAX];

        if (!certificate)
                return false;
        if (gnutls_x509_crt_check_hostname(certificate, name))
                return true;

        /* libvirt's recipe gives a client's certificate a common name alone, which GnuTLS only consults for
         * servers. */
        return !has_alternative_names(certificate) && common_name(certificate, common) &&
               g_ascii_strcasecmp(common, name) == 0;
}

char *certificate_name(gnutls_session_t session) {
        _cleanup_(gnutls_x509_crt_deinitp) gnutls_x509_crt_t certificate = presented_certificate(session, 0);
        char common[NAME_BYTES_MAX];

        if (!certificate || !common_name(certificate, common))
                return xstrdup("no name");
        for (char *p = common; *p; p++)
                if (!g_ascii_isprint(*p))
                        *p = '?';
        return xstrdup(common);
}
