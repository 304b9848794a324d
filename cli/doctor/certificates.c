/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks the certificates of libvirt and QEMU in the way that a peer would. */

#include <errno.h>
#include <gnutls/x509.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/doctor/checks.h"
#include "cli/print/format.h"
#include "cli/util/subprocess.h"
#include "dbus/records/attention.h"

#define PKI "/etc/pki/"
#define REMEDY_ISSUE "Make this host a bundle with \"larsctl certificates\", and unpack it here."

DEFINE_CLEANUP(gnutls_certificate_credentials_t, gnutls_certificate_free_credentials)

typedef struct CertificateRole {
        const char *ca, *crl, *certificate, *key;
        bool server;
        bool qemu;
} CertificateRole;

static const CertificateRole roles[] = {
        { PKI "CA/cacert.pem",
          PKI "CA/cacrl.pem",
          PKI "libvirt/servercert.pem",
          PKI "libvirt/private/serverkey.pem",
          .server = true },
        { PKI "CA/cacert.pem",
          PKI "CA/cacrl.pem",
          PKI "libvirt/clientcert.pem",
          PKI "libvirt/private/clientkey.pem" },
        { PKI "qemu/ca-cert.pem",
          PKI "qemu/ca-crl.pem",
          PKI "qemu/server-cert.pem",
          PKI "qemu/server-key.pem",
          .server = true,
          .qemu = true },
        { PKI "qemu/ca-cert.pem",
          PKI "qemu/ca-crl.pem",
          PKI "qemu/client-cert.pem",
          PKI "qemu/client-key.pem",
          .qemu = true },
};

typedef struct CertificateChain {
        gnutls_x509_crt_t *links;
        unsigned length;
} CertificateChain;

static void chain_done(CertificateChain *chain) {
        for (unsigned i = 0; i < chain->length; i++)
                gnutls_x509_crt_deinit(chain->links[i]);
        gnutls_free(chain->links);
}

static int chain_load(const char *path, CertificateChain *ret, Error *error) {
        gnutls_datum_t text;

        int r = gnutls_load_file(path, &text);
        if (r >= 0) {
                r = gnutls_x509_crt_list_import2(&ret->links, &ret->length, &text, GNUTLS_X509_FMT_PEM, 0);
                gnutls_free(text.data);
        }
        if (r >= 0 && ret->length > 0)
                return 0;
        *ret = (CertificateChain){ 0 };
        return error_set(error, -EINVAL, "%s holds no certificate in PEM format.", path);
}

static bool is_missing(const char *path) {
        return access(path, F_OK) < 0 && errno == ENOENT;
}

/* Checks that the files can be read. A key that only root may read is fine; another such file gives -EACCES.
 */
static int check_files(const CertificateRole *role, Error *error) {
        const char *const paths[] = { role->ca, role->certificate, role->key };

        for (size_t i = 0; i < ELEMENTSOF(paths); i++) {
                int cause = access(paths[i], R_OK) < 0 ? errno : 0;

                if (cause != 0 && (cause != EACCES || paths[i] != role->key))
                        return error_set(error, -cause, "Can't read %s: %s.", paths[i], strerror(cause));
        }
        return 0;
}

static const char *describe_status(unsigned status) {
        static const struct {
                unsigned flag;
                const char *text;
        } faults[] = {
                { GNUTLS_CERT_REVOKED, "has been revoked" },
                { GNUTLS_CERT_SIGNER_NOT_FOUND, "is not from the CA beside it" },
                { GNUTLS_CERT_EXPIRED, "has expired, or its CA has" },
                { GNUTLS_CERT_NOT_ACTIVATED, "is not valid yet, by this host's clock" },
                { GNUTLS_CERT_PURPOSE_MISMATCH, "was not issued for this end of a connection" },
                { GNUTLS_CERT_INSECURE_ALGORITHM, "uses an insecure algorithm" },
        };

        for (size_t i = 0; i < ELEMENTSOF(faults); i++)
                if (status & faults[i].flag)
                        return faults[i].text;
        return "is not validly signed by the CA beside it";
}

static int check_trust(const CertificateRole *role, const CertificateChain *chain, Error *error) {
        _cleanup_(gnutls_certificate_free_credentialsp) gnutls_certificate_credentials_t credentials = NULL;
        const char *oid = role->server ? GNUTLS_KP_TLS_WWW_SERVER : GNUTLS_KP_TLS_WWW_CLIENT;
        gnutls_typed_vdata_st purpose = { GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *) oid };
        gnutls_x509_trust_list_t authorities;
        unsigned status = 0;

        if (gnutls_certificate_allocate_credentials(&credentials) < 0)
                abort();
        (void) gnutls_certificate_set_x509_trust_file(credentials, role->ca, GNUTLS_X509_FMT_PEM);
        if (!is_missing(role->crl) &&
            gnutls_certificate_set_x509_crl_file(credentials, role->crl, GNUTLS_X509_FMT_PEM) <= 0)
                return error_set(error, -EINVAL, "%s is no revocation list of the CA beside it.", role->crl);

        gnutls_certificate_get_trust_list(credentials, &authorities);
        if (gnutls_x509_trust_list_verify_crt2(
                    authorities, chain->links, chain->length, &purpose, 1, 0, &status, NULL) < 0 ||
            status != 0)
                return error_set(error, -EINVAL, "%s %s.", role->certificate, describe_status(status));

        if (access(role->key, R_OK) == 0 &&
            gnutls_certificate_set_x509_key_file(
                    credentials, role->certificate, role->key, GNUTLS_X509_FMT_PEM) < 0)
                return error_set(error, -EINVAL, "%s is not the key of %s.", role->key, role->certificate);
        return 0;
}

/* Agents check the name at both ends, and take a client's from its common name. QEMU checks only a server's.
 */
static int
check_name(const CertificateRole *role, gnutls_x509_crt_t certificate, const char *name, Error *error) {
        char common[256] = "";
        size_t size = sizeof(common);

        if (!name || (role->qemu && !role->server) || gnutls_x509_crt_check_hostname(certificate, name))
                return 0;

        (void) gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, common, &size);
        if (!role->server && g_ascii_strcasecmp(common, name) == 0)
                return 0;
        return error_set(error,
                         -EINVAL,
                         "%s is for \"%s\", but peers call this host %s.",
                         role->certificate,
                         common,
                         name);
}

static usec_t expiry_usec(gnutls_x509_crt_t certificate) {
        return (usec_t) gnutls_x509_crt_get_expiration_time(certificate) * USEC_PER_SEC;
}

/* Gives the time at which the certificate or its CA expires. */
static int
check_role(const Doctor *doctor, const CertificateRole *role, usec_t *ret_expiry_usec, Error *error) {
        _cleanup_(chain_done) CertificateChain chain = { 0 }, authorities = { 0 };

        int r = check_files(role, error);
        if (r >= 0)
                r = chain_load(role->ca, &authorities, error);
        if (r >= 0)
                r = chain_load(role->certificate, &chain, error);
        if (r >= 0)
                r = check_trust(role, &chain, error);
        if (r >= 0)
                r = check_name(role, chain.links[0], doctor->host ? doctor->host->name : NULL, error);
        if (r < 0)
                return r;

        *ret_expiry_usec = expiry_usec(chain.links[0]);
        for (unsigned i = 0; i < authorities.length; i++)
                if (gnutls_x509_crt_check_issuer(chain.links[chain.length - 1], authorities.links[i]))
                        *ret_expiry_usec = MIN(*ret_expiry_usec, expiry_usec(authorities.links[i]));
        return 0;
}

/* libvirt's capabilities name the user and group that QEMU runs as. */
static void check_qemu_access(Doctor *doctor) {
        g_autoptr(GRegex) regex = g_regex_new("<baselabel[^>]*>\\+([1-9][0-9]*):\\+([0-9]+)<", 0, 0, NULL);
        _cleanup_free_ char *capabilities = NULL;
        g_autoptr(GMatchInfo) match = NULL;

        if (!doctor->is_root || doctor_virsh(LOCAL_URI, "capabilities", NULL, &capabilities, NULL) < 0 ||
            !g_regex_match(regex, capabilities, 0, &match))
                return;

        g_autofree char *user = g_match_info_fetch(match, 1), *group = g_match_info_fetch(match, 2);
        _cleanup_free_ char *remedy =
                xasprintf("Run \"chgrp -R %s " PKI "qemu; chmod -R g+rX " PKI "qemu\".", group);
        for (const CertificateRole *role = roles; role < roles + ELEMENTSOF(roles); role++) {
                Error why;

                /* test(1) prints nothing. So a message comes from setpriv, which couldn't become that user,
                 * and says nothing about the key. */
                if (role->qemu && !is_missing(role->key) &&
                    subprocess_run(ARGV("setpriv",
                                        "--reuid",
                                        user,
                                        "--regid",
                                        group,
                                        "--init-groups",
                                        "test",
                                        "-r",
                                        role->key),
                                   NULL,
                                   &why) < 0 &&
                    isempty(why.message))
                        findings_add(&doctor->findings,
                                     "certificates",
                                     NULL,
                                     RESULT_FAILURE,
                                     remedy,
                                     "QEMU's user can't read %s.",
                                     role->key);
        }
}

static void note_expiry(Doctor *doctor, const char *subject, usec_t expires_usec, const char *remedy) {
        usec_t left_usec = usec_sub(expires_usec, (usec_t) g_get_real_time());
        FindingResult result = left_usec == 0                         ? RESULT_FAILURE
                               : left_usec < CERTIFICATE_WARNING_USEC ? RESULT_WARNING
                                                                      : RESULT_OK;

        findings_add(&doctor->findings,
                     "certificates",
                     NULL,
                     result,
                     result == RESULT_OK ? NULL : remedy,
                     "%s have %s left.",
                     subject,
                     FORMAT_DURATION(left_usec));
}

static void check_pair(Doctor *doctor, bool qemu) {
        usec_t soonest_usec = USEC_INFINITY;
        Error why;

        for (const CertificateRole *role = roles; role < roles + ELEMENTSOF(roles); role++) {
                usec_t usec = 0;

                if (role->qemu != qemu)
                        continue;

                int r = check_role(doctor, role, &usec, &why);
                if (r < 0) {
                        bool hidden = r == -EACCES && !doctor->is_root;

                        findings_add(&doctor->findings,
                                     "certificates",
                                     NULL,
                                     hidden ? RESULT_SKIPPED : RESULT_FAILURE,
                                     hidden ? "Run doctor as root." : REMEDY_ISSUE,
                                     "%s",
                                     why.message);
                        return;
                }
                soonest_usec = MIN(soonest_usec, usec);
        }

        note_expiry(doctor,
                    qemu ? "QEMU's are trusted, and" : "libvirt's are trusted, and",
                    soonest_usec,
                    REMEDY_ISSUE);
}

void doctor_check_certificates(Doctor *doctor) {
        bool tls = !doctor->host || doctor_uses_tls(doctor->host);

        if (doctor->host && doctor->host->certificate_expires_usec > 0)
                note_expiry(doctor,
                            "Those that larsd has loaded",
                            doctor->host->certificate_expires_usec,
                            "Renew them, then run \"systemctl reload larsd\".");

        /* With ssh only the agents need certificates, and theirs may be elsewhere. */
        if (tls || !is_missing(roles[0].certificate))
                check_pair(doctor, false);
        if (tls) {
                check_pair(doctor, true);
                check_qemu_access(doctor);
        }
}
