/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of the daemon's own keys, and the loading of larsd.conf into all three tables. */

#include "agent/config/config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "agent/config/ini-file.h"
#include "agent/config/subnet.h"
#include "base/alloc.h"
#include "base/text-file.h"
#include "dbus/peer/peer-link.h"
#include "policy/neural/model-file.h"
#include "policy/settings/patterns.h"
#include "policy/settings/values.h"

/* A longer word gets no suggestion, since comparing it with every key would be slow. */
#define KEY_BYTES_MAX 256
/* Where libvirt keeps its certificates, whatever prefix larsd is installed under. */
#define PKI_DIRECTORY "/etc/pki"

static const char *const transport_words[] = { [TRANSPORT_TLS] = "tls", [TRANSPORT_SSH] = "ssh" };
static const Names transport_names = { transport_words, ELEMENTSOF(transport_words) };

/* With no_tty, ssh fails where it would ask a question. */
static const char *const transport_uris[] = {
        [TRANSPORT_TLS] = "qemu+tls://%h/system",
        [TRANSPORT_SSH] = "qemu+ssh://%h/system?no_tty=1",
};

static const char *const level_words[] = { "emerg",   "alert",  "crit", "err",
                                           "warning", "notice", "info", "debug" };
static const Names level_names = { level_words, ELEMENTSOF(level_words) };

/* --- Parsers --- */

static int as_metrics_file(const char *text, void *value, Error *error) {
        if (!isempty(text) && !g_str_has_suffix(text, ".prom"))
                return error_set(
                        error, -EINVAL, "%s would not be collected; end the name with .prom.", text);
        return as_path(text, value, error);
}

static int as_uri(const char *text, void *value, Error *error) {
        if (!strstr(text, ":/"))
                return error_set(error, -EINVAL, "%s is not a URI; write one like qemu:///system.", text);
        return as_text(text, value, error);
}

static int as_peer_uri(const char *text, void *value, Error *error) {
        if (!isempty(text) && (!strstr(text, "://") || !strstr(text, "%h")))
                return error_set(
                        error,
                        -EINVAL,
                        "%s is not a URI with %%h for the peer; write one like qemu+ssh://root@%%h/system.",
                        text);
        return as_text(text, value, error);
}

static int as_address(const char *text, void *value, Error *error) {
        if (!isempty(text) && !is_ip_address(text))
                return error_set(error, -EINVAL, "%s is not an IP address; write one like 192.0.2.7.", text);
        return as_text(text, value, error);
}

static int as_ipv4_address(const char *text, void *value, Error *error) {
        if (!isempty(text) && inet_pton(AF_INET, text, &(struct in_addr){ 0 }) != 1)
                return error_set(
                        error, -EINVAL, "%s is not an IPv4 address; write one like 192.0.2.255.", text);
        return as_text(text, value, error);
}

static int as_subnet(const char *text, void *value, Error *error) {
        Subnet subnet;

        if (!isempty(text) && subnet_parse(text, &subnet) < 0)
                return error_set(error,
                                 -EINVAL,
                                 "%s is not a subnet or an address; write one like 192.0.2.0/24.",
                                 text);
        return as_text(text, value, error);
}

static int as_level(const char *text, void *value, Error *error) {
        int level = g_ascii_strcasecmp(text, "error") == 0 ? LOG_ERR : value_of(&level_names, text);
        if (level < LOG_ERR)
                return error_set(error,
                                 -EINVAL,
                                 "%s is not allowed; write err, warning, notice, info or debug.",
                                 text);
        *(uint32_t *) value = (uint32_t) level;
        return 0;
}

/* --- Keys --- */

/* The columns are those of policy/settings/settings.c, with members of Config. */
/* clang-format off */
#define DAEMON_KEYS(KEY) \
        KEY("Agent", "Name", "", as_host_name, STRING, name) \
        KEY("Agent", "LibvirtURI", "qemu:///system", as_uri, STRING, libvirt_uri) \
        KEY("Agent", "StateDirectory", "", as_path, STRING, state_directory) \
        KEY("Agent", "KeepHistory", "90d", as_long_duration, U64, history_usec) \
        KEY("Agent", "LogLevel", "info", as_level, U32, log_level) \
        KEY("Agent", "MetricsFile", "", as_metrics_file, STRING, metrics_file) \
        \
        KEY("Peers", "Hosts", "", as_listed_hosts, STRUCT, peers, listed_hosts_schema) \
        KEY("Peers", "Port", G_STRINGIFY(PEER_LINK_DEFAULT_PORT), as_port, U32, port) \
        KEY("Peers", "ListenAddress", "", as_address, STRING, listen_address) \
        KEY("Peers", "CAFile", "", as_path, STRING, ca) \
        KEY("Peers", "CRLFile", "", as_path, STRING, crl) \
        KEY("Peers", "CertificateFile", "", as_path, STRING, certificate) \
        KEY("Peers", "KeyFile", "", as_path, STRING, key) \
        \
        KEY("Migration", "Network", "", as_subnet, STRING, network) \
        KEY("Migration", "Transport", "tls", NULL, ENUM, transport, transport_names) \
        KEY("Migration", "PeerURI", "", as_peer_uri, STRING, peer_uri) \
        \
        KEY("Policy", "ModelFile", "", as_path, STRING, model_file) \
        \
        KEY("Power", "SleepCommand", "", as_command, STRING, sleep_command) \
        KEY("Power", "WakeCommand", "", as_command, STRING, wake_command) \
        KEY("Power", "FenceCommand", "", as_command, STRING, fence_command) \
        KEY("Power", "WakeAddress", "", as_ipv4_address, STRING, wake_address)
/* clang-format on */

#define AS_FIELD(section, name, default_value, parse, type, ...) type##_FIELD(name, Config, __VA_ARGS__),
#define AS_KEY(section, name, default_value, parse, type, ...) \
        { section, name, default_value, parse, type##_FIELD(name, Config, __VA_ARGS__) },

/* A Config is never stored or sent, so these fields may change. */
static const Field config_fields[] = { RECORD_FIELD("Settings", Config, settings, settings_schema),
                                       STRING_FIELD("ClientCertificate", Config, client_certificate),
                                       STRING_FIELD("ClientKey", Config, client_key),
                                       STRING_FIELD("Credentials", Config, credentials),
                                       DAEMON_KEYS(AS_FIELD) };
static const Schema config_schema = { sizeof(Config), config_fields, ELEMENTSOF(config_fields) };

static const Key keys[] = { DAEMON_KEYS(AS_KEY) };
static const KeyTable daemon_keys = { keys, ELEMENTSOF(keys) };

const Key *config_key(size_t index) {
        static const KeyTable *const tables[] = { &daemon_keys, &settings_keys, &vm_keys };

        for (size_t i = 0; i < ELEMENTSOF(tables); index -= tables[i++]->count)
                if (index < tables[i]->count)
                        return &tables[i]->keys[index];
        return NULL;
}

/* --- Lines --- */

/* Returns the key whose name, or else whose section, is spelled most like `word`, or NULL if none is close.
 */
static const Key *find_closest(const char *word, bool by_name) {
        size_t best = MAX(strlen(word) / 3, 2) + 1;
        const Key *key, *closest = NULL;

        for (size_t i = 0; strlen(word) <= KEY_BYTES_MAX && (key = config_key(i)); i++) {
                size_t distance = text_distance(word, by_name ? key->name : key->section);

                if (distance < best) {
                        best = distance;
                        closest = key;
                }
        }
        return closest;
}

/* Returns 1 if `error` is only a warning. */
static int check_section(const char *section, Error *error) {
        const char *pattern = vm_section_pattern(section);
        Error cause;

        if (pattern && patterns_look_mistaken(pattern, &cause)) {
                error_format(error, "[%s] %s", section, cause.message);
                return 1;
        }
        if (pattern)
                return 0;

        const Key *closest = find_closest(section, false);
        if (!closest)
                return error_set(
                        error, -EINVAL, "[%s] is not a section; larsd.conf(5) lists them.", section);
        if (g_ascii_strcasecmp(closest->section, section) != 0)
                return error_set(error,
                                 -EINVAL,
                                 "[%s] is not a section; did you mean [%s]?",
                                 section,
                                 closest->section);
        return 0;
}

static int refuse_unknown_key(const char *section, const char *name, Error *error) {
        const Key *closest = find_closest(name, true);

        if (!closest)
                return error_set(error, -EINVAL, "%s= is not a key; larsd.conf(5) lists them.", name);
        if (g_ascii_strcasecmp(closest->name, name) != 0)
                return error_set(error,
                                 -EINVAL,
                                 "%s= is not a key; did you mean %s= in [%s]?",
                                 name,
                                 closest->name,
                                 closest->section);
        if (isempty(section))
                return error_set(
                        error, -EINVAL, "%s= is in no section; put [%s] above it.", name, closest->section);
        return error_set(error,
                         -EINVAL,
                         "%s= is not a key of [%s]; move it to [%s].",
                         name,
                         section,
                         closest->section);
}

static int on_line(void *userdata, const char *section, const char *name, const char *value, Error *error) {
        Config *config = userdata;

        if (!name)
                return check_section(section, error);

        const Key *key = key_find(&daemon_keys, section, name);
        if (key)
                return key_assign(key, config, value, error);

        int r = settings_set(config->settings, section, name, value, error);
        return r == -ENOENT ? refuse_unknown_key(section, name, error) : r;
}

static bool is_command(const char *name) {
        const Key *key;

        for (size_t i = 0; !isempty(name) && (key = config_key(i)); i++)
                if (key->parse == as_command && g_ascii_strcasecmp(key->name, name) == 0)
                        return true;
        return false;
}

/* --- What empty keys stand for --- */

/* systemd copies credentials only when the service starts, so on a reload the unit makes fresh copies. */
static char *find_credentials(void) {
        const char *runtime = getenv("RUNTIME_DIRECTORY"), *passed = getenv("CREDENTIALS_DIRECTORY");
        _cleanup_free_ char *fresh = isempty(runtime) ? NULL : xasprintf("%s/credentials", runtime);

        if (fresh && access(fresh, F_OK) == 0)
                return TAKE_PTR(fresh);
        return isempty(passed) ? NULL : xstrdup(passed);
}

/* Unless *path is set, sets it to libvirt's file. If that can't be read, takes systemd's credential of the
 * same name, which comes second because it may be an older copy. */
static void derive_path(char **path, const char *credentials, const char *directory, const char *file) {
        struct stat status;

        if (*path)
                return;
        *path = xasprintf(PKI_DIRECTORY "/%s/%s", directory, file);
        if (!credentials || access(*path, R_OK) == 0)
                return;

        /* The unit gives a missing file a one-byte placeholder, without which it would fail to start. */
        _cleanup_free_ char *credential = xasprintf("%s/%s", credentials, file);
        if (stat(credential, &status) == 0 && status.st_size > 1)
                set_string(path, credential);
}

static int derive_defaults(Config *config, Error *error) {
        if (!config->certificate != !config->key)
                return error_set(
                        error, -EINVAL, "CertificateFile= and KeyFile= go together; set both or neither.");
        if (config->settings->power.sleep == SLEEP_COMMAND && !config->sleep_command)
                return error_set(error, -EINVAL, "Sleep=command needs SleepCommand=.");
        if (config->sleep_command && (config->settings->power.sleep == SLEEP_SUSPEND ||
                                      config->settings->power.sleep == SLEEP_POWEROFF))
                return error_set(error, -EINVAL, "SleepCommand= would not be used; write Sleep=command.");
        config->settings->power.has_wake_command = config->wake_command;
        config->settings->power.has_fence_command = config->fence_command;
        config->credentials = find_credentials();
        if (!config->certificate) {
                derive_path(&config->client_certificate, config->credentials, "libvirt", "clientcert.pem");
                derive_path(&config->client_key, config->credentials, "libvirt/private", "clientkey.pem");
        }
        derive_path(&config->certificate, config->credentials, "libvirt", "servercert.pem");
        derive_path(&config->key, config->credentials, "libvirt/private", "serverkey.pem");
        derive_path(&config->ca, config->credentials, "CA", "cacert.pem");
        derive_path(&config->crl, config->credentials, "CA", "cacrl.pem");

        if (!config->state_directory)
                config->state_directory = xstrdup(LOCALSTATEDIR "/lib/larsd");
        if (!config->model_file)
                config->model_file = xasprintf("%s/model", config->state_directory);
        if (!config->peer_uri)
                config->peer_uri = xstrdup(transport_uris[config->transport]);
        return config->name ? 0 : listed_hosts_own_name(&config->peers, &config->name, error);
}

static void load_model(const char *path, Settings *settings) {
        g_autoptr(GString) text = NULL;
        Error error;

        if (text_file_read(path, &text, &error) < 0 ||
            model_file_parse(path, text->str, &settings->network, NULL, &error) < 0)
                settings->network_error = xstrdup(error.message);
}

int config_load(const char *path, Config **ret, Error *error) {
        _cleanup_record_ Config *config = record_new(&config_schema);
        const char *file = path ? path : CONFIG_DEFAULT_PATH;
        Error cause;

        config->settings = settings_new();
        key_assign_defaults(&daemon_keys, config);

        int r = ini_file_read(file, &(IniCallbacks){ on_line, is_command }, config, error);
        listed_hosts_finish(&config->peers);
        if (r < 0 && (path || r != -ENOENT))
                return r;
        r = derive_defaults(config, &cause);
        if (r < 0)
                return error_set(error, r, "%s: %s", file, cause.message);
        if (config->settings->policy != DECISION_POLICY_RULE)
                load_model(config->model_file, config->settings);

        *ret = TAKE_PTR(config);
        return 0;
}

char *config_uri_of(const Config *config, const char *host) {
        g_autoptr(GString) uri = g_string_new(config->peer_uri);
        _cleanup_free_ char *bracketed = xasprintf("[%s]", host);

        g_string_replace(uri, "%h", strchr(host, ':') ? bracketed : host, 0);
        return xstrdup(uri->str);
}
