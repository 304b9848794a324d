/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Issues and revokes certificates with certtool. Everything is made in a scratch directory and then moved
 * into place, never over another file, so an interrupted run loses nothing. The directory holds:
 *
 *     ca/AUTHORITY/{key,cert}.pem
 *     ca/AUTHORITY/{issued,revoked}/HOST@NUMBER.pem
 *     HOST.tar, revoked-NUMBER.tar */

#include "cli/pki/issuer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/util/subprocess.h"

/* libvirtd obeys whoever holds a certificate from its CA. A guest that breaks into its QEMU can read QEMU's
 * key, so that comes from another CA. */
typedef struct CertificateAuthority {
        const char *name;
        const char *ca, *crl, *certificates[2], *keys[2]; /* under /etc/pki */
        mode_t key_mode;
} CertificateAuthority;

static const CertificateAuthority authorities[] = {
        { "libvirt",
          "CA/cacert.pem",
          "CA/cacrl.pem",
          { "libvirt/servercert.pem", "libvirt/clientcert.pem" },
          { "libvirt/private/serverkey.pem", "libvirt/private/clientkey.pem" },
          0600 },
        { "qemu",
          "qemu/ca-cert.pem",
          "qemu/ca-crl.pem",
          { "qemu/server-cert.pem", "qemu/client-cert.pem" },
          { "qemu/server-key.pem", "qemu/client-key.pem" },
          0640 },
};

#define AUTHORITY_FOREACH(authority)                              \
        for (const CertificateAuthority *authority = authorities; \
             (authority) < authorities + ELEMENTSOF(authorities); \
             (authority)++)

/* One run. It works inside the request's directory, so all its paths are relative. */
typedef struct Issuer {
        const BundleRequest *request;
        GPtrArray *bundle_files; /* the files of the bundle that is being made */
        GStringChunk *paths;     /* owns what path() returns */
        Error *error;
} Issuer;

#define SCRATCH ".scratch"

/* Formats a string that is valid until the end of the run. */
static const char *_printf_(2, 3) path(Issuer *issuer, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        return g_string_chunk_insert(issuer->paths, text);
}

static bool exists(const char *file) {
        struct stat status;

        return lstat(file, &status) == 0;
}

static int file_error(Issuer *issuer, const char *action, const char *file) {
        int cause = errno;

        return error_set(issuer->error,
                         -cause,
                         "Can't %s %s/%s: %s.",
                         action,
                         issuer->request->directory,
                         file,
                         strerror(cause));
}

static int run(Issuer *issuer, const char *const *argv) {
        Error *error = issuer->error;

        int r = subprocess_run(argv, NULL, error);
        if (r == -ENOENT && streq(argv[0], "certtool"))
                return error_set(error, r, "certtool is missing; install gnutls-bin or gnutls-utils.");
        return r < 0 ? error_set(error,
                                 r,
                                 "%s %s failed in %s: %s",
                                 argv[0],
                                 argv[1],
                                 issuer->request->directory,
                                 error->message)
                     : 0;
}

static int make_parents(Issuer *issuer, const char *file) {
        g_autofree char *parent = g_path_get_dirname(file);

        return g_mkdir_with_parents(parent, 0700) < 0 ? file_error(issuer, "make", parent) : 0;
}

static int write_scratch(Issuer *issuer, const char *file, const char *text, mode_t mode) {
        int r = make_parents(issuer, file);
        if (r >= 0 && (!g_file_set_contents(file, text, -1, NULL) || chmod(file, mode) < 0))
                return file_error(issuer, "write", file);
        return r;
}

/* Moves a file, unless the target exists. The lock on the directory keeps another run from creating it in
 * between. */
static int put_in_place(Issuer *issuer, const char *from, const char *to) {
        if (exists(to))
                return error_set(
                        issuer->error, -EEXIST, "%s/%s is in the way.", issuer->request->directory, to);

        int r = make_parents(issuer, to);
        return r >= 0 && rename(from, to) < 0 ? file_error(issuer, "write", to) : r;
}

static int clear_scratch(Issuer *issuer) {
        g_ptr_array_set_size(issuer->bundle_files, 0);
        return run(issuer, ARGV("rm", "-rf", SCRATCH));
}

/* libvirt 9.0 rejects ECDSA certificates. */
static int make_key(Issuer *issuer, const char *file) {
        return run(issuer,
                   ARGV("certtool",
                        "--generate-privkey",
                        "--key-type=rsa",
                        "--bits=3072",
                        "--no-text",
                        "--outfile",
                        file));
}

/* Certificates start a day ago, so that a host whose clock is behind takes them. */
static int write_template(Issuer *issuer, const char *lines, uint64_t days) {
        g_autoptr(GDateTime) now = g_date_time_new_now_utc(), start = g_date_time_add_days(now, -1),
                             end = g_date_time_add_days(now, (int) days);
        g_autofree char *from = g_date_time_format(start, "%F %T UTC"),
                        *to = g_date_time_format(end, "%F %T UTC");
        _cleanup_free_ char *text =
                xasprintf("%sactivation_date = \"%s\"\nexpiration_date = \"%s\"\n", lines, from, to);

        return write_scratch(issuer, SCRATCH "/template", text, 0600);
}

static int ensure_authority(Issuer *issuer, const CertificateAuthority *authority) {
        const char *home = path(issuer, "ca/%s", authority->name);
        if (exists(home))
                return 0;

        _cleanup_free_ char *lines =
                xasprintf("cn = \"larsd %s CA\"\nca\ncert_signing_key\ncrl_signing_key\n", authority->name);
        int r = write_template(issuer, lines, CA_DAYS);
        if (r >= 0)
                r = make_parents(issuer, SCRATCH "/ca/key.pem");
        if (r >= 0)
                r = make_key(issuer, SCRATCH "/ca/key.pem");
        if (r >= 0)
                r = run(issuer,
                        ARGV("certtool",
                             "--generate-self-signed",
                             "--template=" SCRATCH "/template",
                             "--load-privkey=" SCRATCH "/ca/key.pem",
                             "--outfile=" SCRATCH "/ca/cert.pem"));
        return r < 0 ? r : put_in_place(issuer, SCRATCH "/ca", home);
}

/* Has the CA sign what the template and `input` describe, into SCRATCH/signed.pem. */
static int
sign(Issuer *issuer, const CertificateAuthority *authority, const char *command, const char *input) {
        return run(issuer,
                   ARGV("certtool",
                        command,
                        input,
                        "--no-text",
                        "--template=" SCRATCH "/template",
                        "--outfile=" SCRATCH "/signed.pem",
                        path(issuer, "--load-ca-certificate=ca/%s/cert.pem", authority->name),
                        path(issuer, "--load-ca-privkey=ca/%s/key.pem", authority->name)));
}

static int bundle_add(Issuer *issuer, const char *file, const char *name, mode_t mode) {
        const char *bundle_file = path(issuer, "etc/pki/%s", name);
        g_autofree char *text = NULL;

        if (!g_file_get_contents(file, &text, NULL, NULL))
                return file_error(issuer, "read", file);
        g_ptr_array_add(issuer->bundle_files, (char *) bundle_file);
        return write_scratch(issuer, path(issuer, SCRATCH "/%s", bundle_file), text, mode);
}

/* Writes the tar file. It has no entries for directories, so unpacking changes no directory's owner or mode.
 * On a host without QEMU's group, the files go to root's. */
static int bundle_finish(Issuer *issuer, const char *bundle) {
        const char *const *start = ARGV("tar",
                                        "--create",
                                        "--file=" SCRATCH "/bundle.tar",
                                        "--directory=" SCRATCH,
                                        "--owner=root:0",
                                        path(issuer, "--group=%s:0", issuer->request->qemu_group));
        g_autoptr(GPtrArray) argv = g_ptr_array_new();

        for (; *start; start++)
                g_ptr_array_add(argv, (char *) *start);
        g_ptr_array_extend(argv, issuer->bundle_files, NULL, NULL);
        g_ptr_array_add(argv, NULL);

        int r = run(issuer, (const char *const *) argv->pdata);
        return r < 0 ? r : put_in_place(issuer, SCRATCH "/bundle.tar", bundle);
}

/* Returns the paths of the host's certificates, or with NULL of all hosts', in the CA's folder "issued" or
 * "revoked". */
static GPtrArray *list_certificates(Issuer *issuer,
                                    const CertificateAuthority *authority,
                                    const char *folder,
                                    const char *host) {
        const char *directory = path(issuer, "ca/%s/%s", authority->name, folder);
        const char *pattern = path(issuer, "%s@*.pem", host ? host : "*");
        g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
        GPtrArray *files = g_ptr_array_new();

        for (const char *name; entries && (name = g_dir_read_name(entries));)
                if (g_pattern_match_simple(pattern, name))
                        g_ptr_array_add(files, (char *) path(issuer, "%s/%s", directory, name));
        return files;
}

static size_t count_certificates(Issuer *issuer,
                                 const CertificateAuthority *authority,
                                 const char *folder,
                                 const char *host) {
        g_autoptr(GPtrArray) files = list_certificates(issuer, authority, folder, host);

        return files->len;
}

/* Adds the revocation list, if any certificate is revoked. It is valid as long as the CA, since GnuTLS
 * refuses every certificate once a list has expired. */
static int bundle_add_revocations(Issuer *issuer, const CertificateAuthority *authority) {
        g_autoptr(GPtrArray) files = list_certificates(issuer, authority, "revoked", NULL);
        g_autoptr(GString) all = g_string_new(NULL);

        if (files->len == 0)
                return 0;
        LIST_FOREACH(const char, file, files) {
                g_autofree char *text = NULL;

                if (!g_file_get_contents(file, &text, NULL, NULL))
                        return file_error(issuer, "read", file);
                g_string_append(all, text);
        }

        _cleanup_free_ char *lines =
                xasprintf("crl_next_update = %d\ncrl_number = %u\n", CA_DAYS, files->len);
        int r = write_scratch(issuer, SCRATCH "/template", lines, 0600);
        if (r >= 0)
                r = write_scratch(issuer, SCRATCH "/revoked.pem", all->str, 0600);
        if (r >= 0)
                r = sign(issuer, authority, "--generate-crl", "--load-certificate=" SCRATCH "/revoked.pem");
        return r < 0 ? r : bundle_add(issuer, SCRATCH "/signed.pem", authority->crl, 0644);
}

bool is_ip_address(const char *text) {
        struct in6_addr address;

        return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

static int issue(Issuer *issuer, const CertificateAuthority *authority, char *const *names) {
        g_autoptr(GString) lines =
                g_string_new("tls_www_server\ntls_www_client\nsigning_key\nencryption_key\n");

        g_string_append_printf(lines, "cn = \"%s\"\n", names[0]);
        for (char *const *name = names; *name; name++)
                g_string_append_printf(
                        lines, "%s = \"%s\"\n", is_ip_address(*name) ? "ip_address" : "dns_name", *name);

        int r = ensure_authority(issuer, authority);
        if (r >= 0)
                r = write_template(issuer, lines->str, issuer->request->days);
        if (r >= 0)
                r = make_key(issuer, SCRATCH "/key.pem");
        if (r >= 0)
                r = sign(issuer, authority, "--generate-certificate", "--load-privkey=" SCRATCH "/key.pem");
        if (r >= 0)
                r = bundle_add(issuer, path(issuer, "ca/%s/cert.pem", authority->name), authority->ca, 0644);
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(authority->keys); i++) {
                r = bundle_add(issuer, SCRATCH "/signed.pem", authority->certificates[i], 0644);
                if (r >= 0)
                        r = bundle_add(issuer, SCRATCH "/key.pem", authority->keys[i], authority->key_mode);
        }
        if (r < 0)
                return r;

        /* The CA keeps a copy, which it needs to revoke the certificate later. */
        size_t number = 1 + count_certificates(issuer, authority, "issued", names[0]) +
                        count_certificates(issuer, authority, "revoked", names[0]);
        r = put_in_place(issuer,
                         SCRATCH "/signed.pem",
                         path(issuer, "ca/%s/issued/%s@%zu.pem", authority->name, names[0], number));
        return r < 0 ? r : bundle_add_revocations(issuer, authority);
}

static void report(Issuer *issuer, const char *host, const char *bundle, bool made) {
        const BundleRequest *request = issuer->request;

        request->on_bundle(host, path(issuer, "%s/%s", request->directory, bundle), made, request->userdata);
}

static int make_host_bundle(Issuer *issuer, char *const *names) {
        const char *bundle = path(issuer, "%s.tar", names[0]);

        if (exists(bundle)) {
                report(issuer, names[0], bundle, false);
                return 0;
        }

        int r = clear_scratch(issuer);
        AUTHORITY_FOREACH(authority)
                if (r >= 0)
                        r = issue(issuer, authority, names);
        if (r >= 0)
                r = bundle_finish(issuer, bundle);
        if (r >= 0)
                report(issuer, names[0], bundle, true);
        return r;
}

static int revoke_host(Issuer *issuer, const CertificateAuthority *authority, const char *host) {
        g_autoptr(GPtrArray) files = list_certificates(issuer, authority, "issued", host);

        LIST_FOREACH(const char, file, files) {
                int r = put_in_place(
                        issuer, file, path(issuer, "ca/%s/revoked%s", authority->name, strrchr(file, '/')));
                if (r < 0)
                        return r;
        }
        return 0;
}

static int revoke_hosts(Issuer *issuer) {
        LIST_FOREACH(char *, names, issuer->request->hosts)
                if (count_certificates(issuer, authorities, "issued", names[0]) == 0 &&
                    count_certificates(issuer, authorities, "revoked", names[0]) == 0)
                        return error_set(issuer->error,
                                         -ENOENT,
                                         "The CA in %s has issued nothing to %s, so nothing was revoked.",
                                         issuer->request->directory,
                                         names[0]);

        int r = clear_scratch(issuer);
        AUTHORITY_FOREACH(authority) {
                LIST_FOREACH(char *, names, issuer->request->hosts)
                        if (r >= 0)
                                r = revoke_host(issuer, authority, names[0]);
                if (r >= 0)
                        r = bundle_add_revocations(issuer, authority);
        }
        if (r < 0)
                return r;

        const char *bundle =
                path(issuer, "revoked-%zu.tar", count_certificates(issuer, authorities, "revoked", NULL));
        bool made = !exists(bundle);
        r = made ? bundle_finish(issuer, bundle) : 0;
        if (r >= 0)
                report(issuer, NULL, bundle, made);
        return r;
}

static int work(Issuer *issuer) {
        (void) umask(0077);
        if ((!issuer->request->revoke && g_mkdir_with_parents(issuer->request->directory, 0700) < 0) ||
            chdir(issuer->request->directory) < 0)
                return error_set(issuer->error,
                                 -EIO,
                                 "Can't use the directory %s: %s.",
                                 issuer->request->directory,
                                 strerror(errno));

        int lock = open(".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (lock < 0)
                return file_error(issuer, "write", ".lock");

        int r = flock(lock, LOCK_EX) < 0 ? file_error(issuer, "lock", ".lock") : 0;
        if (r >= 0 && issuer->request->revoke)
                r = revoke_hosts(issuer);
        LIST_FOREACH(char *, names, issuer->request->hosts)
                if (r >= 0 && !issuer->request->revoke)
                        r = make_host_bundle(issuer, names);

        (void) subprocess_run(ARGV("rm", "-rf", SCRATCH), NULL, NULL);
        (void) close(lock);
        return r;
}

int bundles_make(const BundleRequest *request, Error *error) {
        g_autoptr(GPtrArray) bundle_files = g_ptr_array_new();
        Issuer issuer = { request, bundle_files, g_string_chunk_new(KIB), error };

        int r = work(&issuer);
        g_string_chunk_free(issuer.paths);
        return r;
}
