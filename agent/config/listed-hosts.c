/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses Hosts= in [Peers], and finds this host in it. */

#include "agent/config/listed-hosts.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "agent/config/subnet.h"
#include "base/alloc.h"
#include "policy/settings/values.h"

/* One for each rack of the largest fleet. */
#define SERVICES_MAX 512

DEFINE_SCHEMA(listed_host_schema,
              ListedHost,
              STRING_FIELD("Name", ListedHost, name),
              STRING_FIELD("Address", ListedHost, address),
              U32_FIELD("Port", ListedHost, port));

DEFINE_SCHEMA(listed_hosts_schema,
              ListedHosts,
              LIST_FIELD("Hosts", ListedHosts, hosts, listed_host_schema),
              LIST_FIELD("Services", ListedHosts, services, listed_host_schema));

/* Names are compared as text all over the fleet, so they get one spelling. */
static void set_host_name(char **field, const char *text) {
        g_autofree char *name = g_ascii_strdown(text, -1);

        if (g_str_has_suffix(name, "."))
                name[strlen(name) - 1] = 0;
        (void) as_text(name, field, NULL);
}

int as_host_name(const char *text, void *value, Error *error) {
        if (!isempty(text) && !is_host_name(text))
                return error_set(
                        error, -EINVAL, "%s is not a host name; use letters, digits, '-' and '.'.", text);
        set_host_name(value, text);
        return 0;
}

/* Reads NAME[=ADDRESS][:PORT], and overwrites `word` in doing so. */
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

/* Returns "example.org" for "_larsd._tcp.example.org", and NULL if that is not the name of SRV records. */
static const char *domain_of_service(const char *name) {
        const char *protocol = strstr(name, "._tcp.");

        if (name[0] != '_' || !is_host_name(name + 1) || !protocol)
                return NULL;
        protocol += strlen("._tcp.");
        return is_host_name(protocol) ? protocol : NULL;
}

static int add_host(ListedHosts *listed, const char *word, Error *error) {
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

        const ListedHost *earlier = g_hash_table_lookup(listed->by_name, host->name);
        if (earlier && !record_equal(earlier, host))
                return error_set(error, -EINVAL, "%s lists %s a second time; remove one.", word, host->name);
        if (earlier)
                return 0;

        GPtrArray **list = is_service ? &listed->services : &listed->hosts;
        size_t limit = is_service ? SERVICES_MAX : HOSTS_MAX;
        if (list_length(*list) >= limit)
                return error_set(error,
                                 -EINVAL,
                                 "%s is one too many; the limit is %zu %s.",
                                 word,
                                 limit,
                                 is_service ? "names of SRV records" : "hosts");
        g_hash_table_insert(listed->by_name, host->name, host);
        list_append(list, TAKE_PTR(host));
        return 0;
}

int as_listed_hosts(const char *text, void *value, Error *error) {
        g_auto(GStrv) words = g_strsplit_set(text, WORD_SEPARATORS, -1);
        ListedHosts *listed = value;

        if (!listed->by_name)
                listed->by_name = g_hash_table_new(g_str_hash, g_str_equal);
        if (isempty(text)) {
                g_hash_table_remove_all(listed->by_name);
                list_clear(&listed->hosts);
                list_clear(&listed->services);
        }
        for (char **word = words; *word; word++) {
                int r = isempty(*word) ? 0 : add_host(listed, *word, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

void listed_hosts_finish(ListedHosts *listed) {
        g_clear_pointer(&listed->by_name, g_hash_table_unref);
}

/* --- This host's name --- */

static const ListedHost *find_host(const GPtrArray *hosts, const char *name) {
        LIST_FOREACH(const ListedHost, host, hosts)
                if (streq(host->name, name))
                        return host;
        return NULL;
}

/* Returns whether one is the other without its domain. */
static bool names_agree(const char *a, const char *b) {
        size_t length = MIN(strlen(a), strlen(b));

        return strncmp(a, b, length) == 0 && (a[length] == '.' || b[length] == '.') &&
               !memchr(a, '.', length);
}

int listed_hosts_own_name(const ListedHosts *listed, char **ret_name, Error *error) {
        char kernel_name[HOST_NAME_MAX + 1] = "";
        _cleanup_free_ char *name = NULL;
        const char *match = NULL;

        (void) gethostname(kernel_name, sizeof kernel_name - 1);
        set_host_name(&name, is_host_name(kernel_name) ? kernel_name : "localhost");
        if (find_host(listed->hosts, name)) {
                *ret_name = TAKE_PTR(name);
                return 0;
        }

        LIST_FOREACH(const ListedHost, host, listed->hosts) {
                if (!names_agree(host->name, name))
                        continue;
                if (match)
                        return error_set(
                                error,
                                -EINVAL,
                                "Both %s and %s in Hosts= could be this host; set Name= in [Agent].",
                                match,
                                host->name);
                match = host->name;
        }
        if (match)
                *ret_name = xstrdup(match);
        else if (listed->services && !strchr(name, '.')) {
                /* SRV records give names with a domain, and this host needs its name before DNS answers. */
                const ListedHost *service = listed->services->pdata[0];

                *ret_name = xasprintf("%s.%s", name, domain_of_service(service->name));
        } else
                *ret_name = TAKE_PTR(name);
        return 0;
}
