/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/config/config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "agent/config/ini-file.h"
#include "agent/config/subnet.h"
#include "base/alloc.h"
#include "base/command-line.h"
#include "base/text-file.h"
#include "dbus/peer/peer-link.h"
#include "policy/neural/model-file.h"

#define HOST_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."
#define HOST_NAME_BYTES_MAX 253
/* One for each rack of the largest fleet. */
#define SERVICES_MAX 512
/* Of a word that is compared with every key. */
#define KEY_BYTES_MAX 256
/* libvirt's, whatever larsd's own prefix. */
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

DEFINE_SCHEMA(listed_host_schema,
              ListedHost,
              STRING_FIELD("Name", ListedHost, name),
              STRING_FIELD("Address", ListedHost, address),
              U32_FIELD("Port", ListedHost, port));

/* The fields that own memory. A Config is never stored or sent. */
static const Field config_fields[] = {
        RECORD_FIELD("Settings", Config, settings, settings_schema),
        STRING_FIELD("Name", Config, name),
        STRING_FIELD("LibvirtURI", Config, libvirt_uri),
        STRING_FIELD("StateDirectory", Config, state_directory),
        LIST_FIELD("Hosts", Config, hosts, listed_host_schema),
        LIST_FIELD("Services", Config, services, listed_host_schema),
        STRING_FIELD("ListenAddress", Config, listen_address),
        STRING_FIELD("CA", Config, ca),
        STRING_FIELD("CRL", Config, crl),
        STRING_FIELD("Certificate", Config, certificate),
        STRING_FIELD("Key", Config, key),
        STRING_FIELD("ClientCertificate", Config, client_certificate),
        STRING_FIELD("ClientKey", Config, client_key),
        STRING_FIELD("Credentials", Config, credentials),
        STRING_FIELD("Network", Config, network),
        STRING_FIELD("PeerURI", Config, peer_uri),
        STRING_FIELD("MetricsFile", Config, metrics_file),
        STRING_FIELD("ModelFile", Config, model_file),
        STRING_FIELD("SleepCommand", Config, sleep_command),
        STRING_FIELD("WakeCommand", Config, wake_command),
        STRING_FIELD("WakeAddress", Config, wake_address),
};
static const Schema config_schema = { sizeof(Config), config_fields, ELEMENTSOF(config_fields) };

/* --- Values. A message starts with the value, and "Key=" is put before it. --- */

static int as_text(const char *text, void *value, _unused_ Error *error) {
        set_string(value, isempty(text) ? NULL : text);
        return 0;
}

static int as_path(const char *text, void *value, Error *error) {
        if (!isempty(text) && text[0] != '/')
                return error_set(error, -EINVAL, "%s is not an absolute path; start it with a slash.", text);
        return as_text(text, value, error);
}

static int command_check(const char *line, Error *error) {
        g_auto(GStrv) words = NULL;

        return command_line_split(line, &words, error);
}

static int as_command(const char *text, void *value, Error *error) {
        int r = isempty(text) ? 0 : command_check(text, error);

        return r < 0 ? r : as_text(text, value, error);
}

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

bool is_host_name(const char *text) {
        return g_ascii_isalnum(text[0]) && !text[strspn(text, HOST_NAME_CHARACTERS)] &&
               strlen(text) <= HOST_NAME_BYTES_MAX;
}

/* Names are compared as text all over the fleet, so they get one spelling. */
static void set_host_name(char **field, const char *text) {
        g_autofree char *name = g_ascii_strdown(text, -1);

        if (g_str_has_suffix(name, "."))
                name[strlen(name) - 1] = 0;
        (void) as_text(name, field, NULL);
}

static int as_host_name(const char *text, void *value, Error *error) {
        if (!isempty(text) && !is_host_name(text))
                return error_set(
                        error, -EINVAL, "%s is not a host name; use letters, digits, '-' and '.'.", text);
        set_host_name(value, text);
        return 0;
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

static int as_port(const char *text, void *value, Error *error) {
        uint64_t port;

        int r = parse_unsigned(text, 1, UINT16_MAX, &port, error);
        if (r >= 0)
                *(uint32_t *) value = (uint32_t) port;
        return r;
}

static int as_duration(const char *text, void *value, Error *error) {
        return parse_duration(text, value, error);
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

static int as_transport(const char *text, void *value, Error *error) {
        int transport = value_of(&transport_names, text);
        if (transport < 0)
                return error_set(error, -EINVAL, "%s is not allowed; write tls or ssh.", text);
        *(Transport *) value = (Transport) transport;
        return 0;
}

static bool parse_host(char *word, ListedHost *host) {
        char *address = strchr(word, '='), *port = strrchr(word, ':');

        if (port && !(address && is_ip_address(address + 1)) && !strchr(port, ']')) {
                *port = 0;
                if (as_port(port + 1, &host->port, NULL) < 0)
                        return false;
        }
        if (address) {
                *address++ = 0;
                host->address = xstrdup(g_strstrip(g_strdelimit(address, "[]", ' ')));
                if (!is_ip_address(host->address) && !is_host_name(host->address))
                        return false;
        }
        set_host_name(&host->name, word);
        return is_host_name(word);
}

static const ListedHost *find_host(const GPtrArray *hosts, const char *name) {
        LIST_FOREACH(const ListedHost, host, hosts)
                if (streq(host->name, name))
                        return host;
        return NULL;
}

typedef struct Reader {
        Config *config;
        GHashTable *listed; /* ListedHost, of both lists, by name */
} Reader;

/* "_larsd._tcp.example.org" gives "example.org", and what is no such name NULL. */
static const char *domain_of_service(const char *name) {
        const char *protocol = strstr(name, "._tcp.");

        if (name[0] != '_' || !is_host_name(name + 1) || !protocol)
                return NULL;
        protocol += strlen("._tcp.");
        return is_host_name(protocol) ? protocol : NULL;
}

static int add_host(Reader *reader, const char *word, Error *error) {
        _cleanup_record_ ListedHost *host = record_new(&listed_host_schema);
        _cleanup_free_ char *copy = xstrdup(word);
        bool is_service = word[0] == '_';

        if (is_service) {
                set_host_name(&host->name, word);
                if (!domain_of_service(host->name))
                        return error_set(
                                error,
                                -EINVAL,
                                "%s is not the name of SRV records; write one like _larsd._tcp.example.org.",
                                word);
        } else if (!parse_host(copy, host))
                return error_set(error,
                                 -EINVAL,
                                 "%s is not a host; write NAME or NAME=ADDRESS, and perhaps :PORT after it.",
                                 word);

        const ListedHost *twin = g_hash_table_lookup(reader->listed, host->name);
        if (twin && !record_equal(twin, host))
                return error_set(error, -EINVAL, "%s lists %s a second time; remove one.", word, host->name);
        if (twin)
                return 0;

        GPtrArray **list = is_service ? &reader->config->services : &reader->config->hosts;
        size_t limit = is_service ? SERVICES_MAX : HOSTS_MAX;
        if (list_length(*list) >= limit)
                return error_set(error,
                                 -EINVAL,
                                 "%s is one too many; the limit is %zu %s.",
                                 word,
                                 limit,
                                 is_service ? "names of SRV records" : "hosts");
        g_hash_table_insert(reader->listed, host->name, host);
        list_append(list, TAKE_PTR(host));
        return 0;
}

/* As in systemd, a list grows with each assignment, and an empty one clears it. */
static int as_hosts(const char *text, void *value, Error *error) {
        g_auto(GStrv) words = g_strsplit_set(text, WORD_SEPARATORS, -1);
        Reader *reader = value;

        if (isempty(text)) {
                g_hash_table_remove_all(reader->listed);
                list_clear(&reader->config->hosts);
                list_clear(&reader->config->services);
        }
        for (char **word = words; *word; word++) {
                int r = isempty(*word) ? 0 : add_host(reader, *word, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* --- Keys --- */

typedef struct Key {
        const char *section;
        const char *name;
        const char *default_value;
        int (*parse)(const char *text, void *value, Error *error);
        size_t offset;
} Key;

static const Key keys[] = {
        { "Agent", "Name", "", as_host_name, offsetof(Config, name) },
        { "Agent", "LibvirtURI", "qemu:///system", as_uri, offsetof(Config, libvirt_uri) },
        { "Agent", "StateDirectory", "", as_path, offsetof(Config, state_directory) },
        { "Agent", "KeepHistory", "90d", as_duration, offsetof(Config, history_usec) },
        { "Agent", "LogLevel", "info", as_level, offsetof(Config, log_level) },
        { "Agent", "MetricsFile", "", as_metrics_file, offsetof(Config, metrics_file) },

        { "Peers", "Hosts", "", as_hosts },
        { "Peers", "Port", G_STRINGIFY(PEER_LINK_DEFAULT_PORT), as_port, offsetof(Config, port) },
        { "Peers", "ListenAddress", "", as_address, offsetof(Config, listen_address) },
        { "Peers", "CAFile", "", as_path, offsetof(Config, ca) },
        { "Peers", "CRLFile", "", as_path, offsetof(Config, crl) },
        { "Peers", "CertificateFile", "", as_path, offsetof(Config, certificate) },
        { "Peers", "KeyFile", "", as_path, offsetof(Config, key) },

        { "Migration", "Network", "", as_subnet, offsetof(Config, network) },
        { "Migration", "Transport", "tls", as_transport, offsetof(Config, transport) },
        { "Migration", "PeerURI", "", as_peer_uri, offsetof(Config, peer_uri) },

        { "Policy", "ModelFile", "", as_path, offsetof(Config, model_file) },

        { "Power", "SleepCommand", "", as_command, offsetof(Config, sleep_command) },
        { "Power", "WakeCommand", "", as_command, offsetof(Config, wake_command) },
        { "Power", "WakeAddress", "", as_ipv4_address, offsetof(Config, wake_address) },
};

static int set_key(Reader *reader, const Key *key, const char *text, Error *error) {
        return key->parse(text,
                          key->parse == as_hosts ? (void *) reader : (char *) reader->config + key->offset,
                          error);
}

bool config_key(size_t index, const char **ret_section, const char **ret_key, const char **ret_default) {
        if (index >= ELEMENTSOF(keys))
                return settings_key(index - ELEMENTSOF(keys), ret_section, ret_key, ret_default);

        *ret_section = keys[index].section;
        *ret_key = keys[index].name;
        *ret_default = keys[index].default_value;
        return true;
}

/* --- Names that aren't known --- */

/* Finds the key, or else the section, that is spelled most like `word`. Returns false if none is close. */
static bool find_closest(const char *word, bool is_key, const char **ret_section, const char **ret_key) {
        size_t best = MAX(strlen(word) / 3, 2) + 1;
        const char *section, *key, *value;
        bool found = false;

        for (size_t i = 0; strlen(word) <= KEY_BYTES_MAX && config_key(i, &section, &key, &value); i++) {
                size_t distance = text_distance(word, is_key ? key : section);
                if (distance >= best)
                        continue;
                best = distance;
                *ret_section = section;
                *ret_key = key;
                found = true;
        }
        return found;
}

static bool is_vm_section(const char *section) {
        return g_ascii_strncasecmp(section, "VM", 2) == 0 && (!section[2] || g_ascii_isspace(section[2]));
}

static int check_section(const char *section, Error *error) {
        const char *closest, *key;

        if (is_vm_section(section))
                return 0;
        if (!find_closest(section, false, &closest, &key))
                return error_set(
                        error, -EINVAL, "[%s] is not a section; larsd.conf(5) lists them.", section);
        if (g_ascii_strcasecmp(closest, section) != 0)
                return error_set(
                        error, -EINVAL, "[%s] is not a section; did you mean [%s]?", section, closest);
        return 0;
}

static int unknown_key(const char *section, const char *key, Error *error) {
        const char *home, *closest;

        if (!find_closest(key, true, &home, &closest))
                return error_set(error, -EINVAL, "%s= is not a key; larsd.conf(5) lists them.", key);
        if (g_ascii_strcasecmp(closest, key) != 0)
                return error_set(
                        error, -EINVAL, "%s= is not a key; did you mean %s= in [%s]?", key, closest, home);
        if (isempty(section))
                return error_set(error, -EINVAL, "%s= is in no section; put [%s] above it.", key, home);
        return error_set(error, -EINVAL, "%s= is not a key of [%s]; move it to [%s].", key, section, home);
}

/* Policy holds these, and knows nothing of their syntax. */
static bool is_command(const char *key) {
        return g_ascii_strcasecmp(key, "Script") == 0 || g_ascii_strcasecmp(key, "MoveCommand") == 0;
}

static int on_line(void *userdata, const char *section, const char *name, const char *value, Error *error) {
        Reader *reader = userdata;

        if (!name)
                return check_section(section, error);

        for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++) {
                if (g_ascii_strcasecmp(key->section, section) != 0 ||
                    g_ascii_strcasecmp(key->name, name) != 0)
                        continue;

                int r = set_key(reader, key, value, error);
                return r < 0 ? error_set(error, r, "%s=%s", key->name, error->message) : 0;
        }

        if (is_command(name) && !isempty(value) && command_check(value, error) < 0)
                return error_set(error, -EINVAL, "%s=%s", name, error->message);

        int r = settings_set(reader->config->settings, section, name, value, error);
        return r == -ENOENT ? unknown_key(section, name, error) : r;
}

/* --- What empty keys mean --- */

/* Whether one is the short form of the other. */
static bool names_agree(const char *a, const char *b) {
        size_t length = MIN(strlen(a), strlen(b));

        return strncmp(a, b, length) == 0 && (a[length] == '.' || b[length] == '.') &&
               !memchr(a, '.', length);
}

/* Peers know this host by its entry in Hosts=, which may be shorter or longer than the kernel's name. */
static int derive_name(Config *config, Error *error) {
        char kernel_name[HOST_NAME_MAX + 1] = "";
        const char *listed = NULL;

        (void) gethostname(kernel_name, sizeof kernel_name - 1);
        set_host_name(&config->name, is_host_name(kernel_name) ? kernel_name : "localhost");
        if (find_host(config->hosts, config->name))
                return 0;

        LIST_FOREACH(const ListedHost, host, config->hosts) {
                if (!names_agree(host->name, config->name))
                        continue;
                if (listed)
                        return error_set(
                                error,
                                -EINVAL,
                                "Both %s and %s in Hosts= could be this host; set Name= in [Agent].",
                                listed,
                                host->name);
                listed = host->name;
        }
        if (listed)
                set_string(&config->name, listed);
        else if (config->services && !strchr(config->name, '.')) {
                /* DNS gives whole names, and a host's own can't wait for an answer. */
                const ListedHost *service = config->services->pdata[0];
                _cleanup_free_ char *whole =
                        xasprintf("%s.%s", config->name, domain_of_service(service->name));

                set_string(&config->name, whole);
        }
        return 0;
}

/* systemd copies credentials only when the service starts, so on a reload the unit makes fresh copies. */
static char *find_credentials(void) {
        const char *runtime = getenv("RUNTIME_DIRECTORY"), *passed = getenv("CREDENTIALS_DIRECTORY");
        _cleanup_free_ char *fresh = isempty(runtime) ? NULL : xasprintf("%s/credentials", runtime);

        if (fresh && access(fresh, F_OK) == 0)
                return TAKE_PTR(fresh);
        return isempty(passed) ? NULL : xstrdup(passed);
}

/* A credential has the name of libvirt's file. It may be stale, so the file itself is preferred. */
static void derive_path(char **path, const char *credentials, const char *directory, const char *file) {
        struct stat status;

        if (*path)
                return;
        *path = xasprintf(PKI_DIRECTORY "/%s/%s", directory, file);
        if (!credentials || access(*path, R_OK) == 0)
                return;

        /* A unit stands a blank in for a file that is missing, or it would fail to start. */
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
        return config->name ? 0 : derive_name(config, error);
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
        g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
        Reader reader = { config, listed };
        const char *file = path ? path : CONFIG_DEFAULT_PATH;
        Error cause;

        config->settings = settings_new();
        for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++)
                (void) set_key(&reader, key, key->default_value, NULL);

        int r = ini_file_read(file, on_line, &reader, error);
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
