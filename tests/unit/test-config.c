/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tests the reading of larsd.conf, and that the manual and the shipped file list every key. */

#include <errno.h>
#include <syslog.h>
#include <unistd.h>

#include "agent/config/config.h"
#include "agent/log/journal.h"
#include "base/command-line.h"
#include "base/log.h"
#include "policy/settings/window.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"
#include "tests/unit/usage.h"

#define FILE_NAME "larsd.conf"
#define EIGHT(text) text text text text text text text text

static char *scratch, *sources;

static int load_bytes(const char *bytes, size_t size, Config **ret, Error *error) {
        assert_true(g_file_set_contents(FILE_NAME, bytes, (gssize) size, NULL));
        return config_load(FILE_NAME, ret, error);
}

static Config *load(const char *text) {
        Config *config = NULL;
        Error error;

        if (load_bytes(text, strlen(text), &config, &error) < 0)
                fail_msg("%s, in:\n%s", error.message, text);
        return config;
}

static char *read_source(const char *path) {
        g_autofree char *whole = g_build_filename(sources, path, NULL);
        char *text = NULL;

        assert_true(g_file_get_contents(whole, &text, NULL, NULL));
        return text;
}

TEST(an_empty_file_gives_the_defaults) {
        _cleanup_record_ Config *config = load("");

        assert_int_equal(config->settings->mode, MODE_ADVISE);
        assert_int_equal(config->settings->migration_cost_usec, 15 * USEC_PER_MINUTE);
        assert_string_equal(config->libvirt_uri, "qemu:///system");
        assert_string_equal(config->ca, "/etc/pki/CA/cacert.pem");
        assert_string_equal(config->key, "/etc/pki/libvirt/private/serverkey.pem");
        assert_int_equal(list_length(config->peers.hosts), 0);
}

TEST(other_spellings_mean_the_same) {
        static const char *const spellings[] = {
                "[Agent]\r\nMode=act\r\n[Peers]\r\nHosts=a b\r\n[Policy]\r\nMigrationCost=90s\r\n",
                "[Agent]\rMode=act\r[Peers]\rHosts=a b\r[Policy]\rMigrationCost=90s",
                "\xef\xbb\xbf[Agent]\nMode=act\n[Peers]\nHosts=a b\n[Policy]\nMigrationCost=90s\n",
                "[agent]\nMODE=Act\n[PEERS]\nhosts=A B.\n[policy]\nmigrationcost=1.5MIN\n",
                "  [ Agent ]\n\tMode = act \n\n[Peers]\n  Hosts =\xc2\xa0"
                "a,  b\n [Policy]\n  MigrationCost=1min 30s",
                "# caf\xe9\n[Agent] ; x\nMode=act # x\n[Peers]\nHosts=a \\\n# x\n "
                "b\n[Policy]\nMigrationCost=90s",
                "[Agent]\nMode=\"act\"\n[Peers]\nHosts='a' 'b'\n[Policy]\nMigrationCost: 90 s\n",
                "[Agent]\nMode=advise\n[Peers]\nHosts=c\nHosts=\nHosts=a\nHosts=b "
                "a\n[Agent]\nMode=act\n[Policy]\nMigrationCost=90s",
        };
        const char *plain = "[Agent]\nMode=act\n[Peers]\nHosts=a b\n[Policy]\nMigrationCost=90s\n";
        _cleanup_record_ Config *expected = load(plain), *from_utf16 = NULL;
        size_t size;

        assert_int_equal(expected->settings->mode, MODE_ACT);
        assert_int_equal(expected->settings->migration_cost_usec, 90 * USEC_PER_SEC);
        assert_int_equal(list_length(expected->peers.hosts), 2);
        for (size_t i = 0; i < ELEMENTSOF(spellings); i++) {
                _cleanup_record_ Config *config = load(spellings[i]);

                if (!record_equal(config, expected))
                        fail_msg("This reads differently:\n%s", spellings[i]);
        }

        g_autofree char *utf16 = g_convert(plain, -1, "UTF-16", "UTF-8", NULL, &size, NULL);
        assert_int_equal(load_bytes(utf16, size, &from_utf16, NULL), 0);
        assert_true(record_equal(from_utf16, expected));
}

TEST(a_mistake_is_named_with_its_line_and_remedy) {
        static const char *const cases[][2] = {
                { "\n[Policy]\r\n\r\nMigrationCost=15",
                  ":4: MigrationCost=15 has no unit; write 15min or 15s." },
                { "[Agent]\nMode=on", ":2: Mode=on is not allowed; write advise or act." },
                { "[Agent]\nMdoe=act", ":2: Mdoe= is not a key; did you mean Mode= in [Agent]?" },
                { "[Agent]\nFrobnicate=1", ":2: Frobnicate= is not a key; larsd.conf(5) lists them." },
                { "[Agent]\nHosts=a", ":2: Hosts= is not a key of [Agent]; move it to [Peers]." },
                { "Mode=act", ":1: Mode= is in no section; put [Agent] above it." },
                { "[Peer]", ":1: [Peer] is not a section; did you mean [Peers]?" },
                { "[Frobnicate]", ":1: [Frobnicate] is not a section; larsd.conf(5) lists them." },
                { "[Agent\n", ":1: [Agent does not end with ']'" },
                { "[VM db-1 ; db-2]", ":1: [VM db-1 is cut short, since a ';' or '#' after a space" },
                { "[VM build #2]", ":1: [VM build is cut short" },
                { "[Agent # a comment", ":1: [Agent does not end with ']'" },
                { "[Agent]\nKeepHistory=P6M", ":2: KeepHistory=P6M is not a duration" },
                { "[Agent]\nKeepHistory=99999999M", ":2: KeepHistory=99999999M is too long" },
                { "Encoding=latin1", ":1: Encoding= is not a key" },
                { "[]", ":1: [] is not a section" },
                { "[Peers]\nHosts=a\n  b", ":3: b is not an assignment" },
                { "[Peers]\nHosts=a \\\n b\nPort=0", ":4: Port=0 is not allowed" },
                { "[Peers]\nHosts=a -oProxyCommand", ":2: Hosts=-oProxyCommand is not a host" },
                { "[Peers]\nHosts=a a=192.0.2.1", ":2: Hosts=a=192.0.2.1 lists a a second time" },
                { "[Peers]\nHosts=_larsd.example.org",
                  ":2: Hosts=_larsd.example.org is not the name of SRV" },
                { "[Host]\nLabels=" EIGHT(EIGHT("a ")) "b", ":2: Labels=a a a" },
                { "[VM]\nKeepApart=" EIGHT(EIGHT("a ")) "b", ":2: KeepApart=a a a" },
                { "[Peers]\nCAFile=ca.pem", ":2: CAFile=ca.pem is not an absolute path" },
                { "[Peers]\nKeyFile=/key.pem", ": CertificateFile= and KeyFile= go together" },
                { "[Migration]\nNetwork=192.0.2.0/33", ":2: Network=192.0.2.0/33 is not a subnet" },
                { "[Migration]\nPeerURI=qemu+ssh://a/system",
                  ":2: PeerURI=qemu+ssh://a/system is not a URI with %h" },
                { "[VM db-*]\nMechanisms=teleport", ":2: Mechanisms=teleport is not allowed" },
                { "[VM caf\xe9]", ":1: [VM caf" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *expected = xasprintf(FILE_NAME "%s", cases[i][1]);
                Config *config = NULL;
                Error error;

                assert_true(load_bytes(cases[i][0], strlen(cases[i][0]), &config, &error) < 0);
                assert_null(config);
                assert_contains(error.message, expected);
        }
}

static double heap_bytes_at_close;

/* The linker's --wrap sends the code under test here. */
int __real_fclose(FILE *file);
int __wrap_fclose(FILE *file);

int __wrap_fclose(FILE *file) {
        heap_bytes_at_close = MAX(heap_bytes_at_close, heap_bytes());
        return __real_fclose(file);
}

/* What a reload takes stays in the daemon's heap. */
TEST(a_small_file_is_read_in_little_memory) {
        _cleanup_record_ Config *config = NULL;
        double before = heap_bytes();

        heap_bytes_at_close = 0;
        assert_int_equal(load_bytes("[Agent]\n", 8, &config, NULL), 0);
        assert_true(heap_bytes_at_close > 0);
        assert_true(heap_bytes_at_close - before < 64 * KIB);
}

TEST(what_is_no_text_file_is_refused) {
        Config *config = NULL;
        Error error;

        assert_int_equal(config_load("missing.conf", &config, &error), -ENOENT);
        assert_contains(error.message, "missing.conf");
        assert_int_equal(config_load(".", &config, &error), -EISDIR);
        assert_int_equal(config_load("/dev/zero", &config, &error), -EFBIG);
        assert_contains(error.message, "larger than 1M");
        assert_int_equal(load_bytes("[Agent]\0Mode=act", 16, &config, &error), -EINVAL);
        assert_contains(error.message, "is not text");
}

TEST(a_long_list_of_hosts_is_read_whole_up_to_its_limit) {
        g_autoptr(GString) text = g_string_new("[Peers]\nHosts=");

        for (int i = 1; i <= 20000; i++)
                g_string_append_printf(text, "kvm%d.example.org ", i);

        _cleanup_record_ Config *config = load(text->str);
        assert_int_equal(list_length(config->peers.hosts), 20000);
        assert_string_equal(((ListedHost *) config->peers.hosts->pdata[19999])->name,
                            "kvm20000.example.org");

        Error error;
        g_string_append(text, "more");
        assert_int_equal(load_bytes(text->str, text->len, &(Config *){ NULL }, &error), -EINVAL);
        assert_contains(error.message, "more is one too many; the limit is 20000 hosts.");
}

TEST(a_list_of_groups_is_the_same_however_it_is_punctuated) {
        _cleanup_record_ Config *config = load("[VM a]\nKeepApart=db web\n[VM b]\nKeepApart=db; web;\n"
                                               "[VM c]\nKeepApart=\"db\", 'web'");
        _cleanup_record_ VmSettings *plain = vm_settings_resolve(config->settings, "a", NULL, NULL);

        assert_int_equal(list_length(plain->affinity), 2);
        for (char name[] = "b"; name[0] <= 'c'; name[0]++) {
                _cleanup_record_ VmSettings *other = vm_settings_resolve(config->settings, name, NULL, NULL);

                assert_true(record_equal(plain, other));
        }
}

TEST(a_host_may_have_an_address_and_a_port) {
        static const struct {
                const char *address;
                uint32_t port;
        } expected[] = {
                { "", 0 }, { "", 7 }, { "192.0.2.1", 8 }, { "2001:db8::9", 0 }, { "2001:db8::1", 9 }
        };
        _cleanup_record_ Config *config =
                load("[Peers]\nHosts=a b:7 c=192.0.2.1:8 d=2001:db8::9 e=[2001:db8::1]:9");

        assert_int_equal(list_length(config->peers.hosts), ELEMENTSOF(expected));
        LIST_FOREACH(const ListedHost, host, config->peers.hosts) {
                assert_string_equal(strempty(host->address), expected[host_index].address);
                assert_int_equal(host->port, expected[host_index].port);
        }
}

TEST(this_host_takes_its_name_from_the_list) {
        g_autofree char *name = g_ascii_strdown(g_get_host_name(), -1);
        _cleanup_free_ char *listed = strchr(name, '.') ? xstrdup(strsep(&(char *){ name }, "."))
                                                        : xasprintf("%s.example.org", name);
        _cleanup_free_ char *text = xasprintf("[Peers]\nHosts=%s another.example.org", listed);
        _cleanup_record_ Config *config = load(text);

        assert_string_equal(config->name, listed);
}

TEST(a_vm_section_takes_any_name) {
        _cleanup_record_ Config *config =
                load("[VM Zoë's db-[0-9] with a name that is longer than fifty bytes]\nGroup=\"a # b\"");
        _cleanup_record_ VmSettings *settings = vm_settings_resolve(
                config->settings, "Zoë's db-7 with a name that is longer than fifty bytes", NULL, NULL);

        assert_string_equal(settings->group, "a # b");
}

TEST(the_transport_gives_a_peers_uri) {
        static const char *const cases[][3] = {
                { "", "kvm2", "qemu+tls://kvm2/system" },
                { "[Migration]\nTransport=SSH", "2001:db8::1", "qemu+ssh://[2001:db8::1]/system?no_tty=1" },
                { "[Migration]\nPeerURI=qemu+ssh://me@%h:22/system",
                  "kvm2",
                  "qemu+ssh://me@kvm2:22/system" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_record_ Config *config = load(cases[i][0]);
                _cleanup_free_ char *uri = config_uri_of(config, cases[i][1]);

                assert_string_equal(uri, cases[i][2]);
        }
}

/* Rewrites each line that matches as "section key default". A line that starts with `header` names a
 * section. */
static char *keys_in(const char *path, const char *header, const char *pattern) {
        g_autofree char *text = read_source(path);
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
        g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
        GString *keys = g_string_new(NULL);
        const char *section = "";

        for (char **line = lines; *line; line++) {
                g_autoptr(GMatchInfo) match = NULL;

                if (g_str_has_prefix(*line, header))
                        section = g_strdelimit(*line + strlen(header), " ]", 0);
                else if (g_regex_match(regex, *line, 0, &match)) {
                        g_autofree char *key = g_match_info_expand_references(match, "\\1=\\2", NULL);

                        g_string_append_printf(keys, "[%s] %s\n", section, key);
                }
        }
        return g_string_free(keys, false);
}

static void assert_lists_all_keys(const char *listed) {
        const Key *key;
        size_t length = 0;

        for (size_t i = 0; (key = config_key(i)); i++) {
                _cleanup_free_ char *line =
                        xasprintf("[%s] %s=%s\n", key->section, key->name, key->default_value);

                assert_contains(listed, line);
                length += strlen(line);
        }
        if (strlen(listed) != length)
                fail_msg("One of these is no key, or is there twice:\n%s", listed);
}

TEST(the_manual_lists_every_key_with_its_default) {
        g_autofree char *keys =
                keys_in("docs/configuration.md", "## [", "^\\| `(\\w+)=` \\| (?:`(.*?)` )?\\|");

        assert_lists_all_keys(keys);
}

TEST(the_shipped_file_lists_every_key_and_sets_none) {
        g_autofree char *keys = keys_in("agent/larsd.conf", "[", "^#(\\w+)=(.*)");
        g_autofree char *text = read_source("agent/larsd.conf");
        _cleanup_record_ Config *shipped = load(text), *empty = load("");

        assert_lists_all_keys(keys);
        assert_true(record_equal(shipped, empty));
}

TEST(the_catalog_explains_every_message_id) {
        g_autofree char *text = read_source("agent/larsd.catalog");
        g_auto(GStrv) entries = g_strsplit(text, "\n-- ", -1);

        assert_int_equal(g_strv_length(entries), 1 + ENTRY_COUNT);
        for (int entry = 0; entry < ENTRY_COUNT; entry++)
                assert_true(g_str_has_prefix(entries[1 + entry], journal_message_id((JournalEntry) entry)));
}

TEST(the_largest_file_is_judged_at_once_whatever_it_repeats) {
        static const struct {
                const char *piece;
                int result;
        } cases[] = { { "#comment\r\n", 0 }, { "\xc2\xa0", 0 }, { "a\\\n", -EINVAL }, { "k", -EINVAL } };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                g_autoptr(GString) text = g_string_new(NULL);
                _cleanup_record_ Config *config = NULL;

                while (text->len < MIB - 16)
                        g_string_append(text, cases[i].piece);
                assert_int_equal(load_bytes(text->str, text->len, &config, &(Error){ "" }), cases[i].result);
        }
}

TEST(the_words_of_a_list_and_the_names_of_srv_records_are_bounded) {
        g_autoptr(GString) groups = g_string_new("[VM]\nKeepApart="),
                           names = g_string_new("[Peers]\nHosts=");
        Error error;

        for (int i = 0; i < 513; i++) {
                g_string_append_printf(groups, "group%d ", i);
                g_string_append_printf(names, "_larsd._tcp.rack%d.test ", i);
        }
        assert_int_equal(load_bytes(groups->str, groups->len, &(Config *){ NULL }, &error), -EINVAL);
        assert_contains(error.message, "has 513 words; the limit is 64.");
        assert_int_equal(load_bytes(names->str, names->len, &(Config *){ NULL }, &error), -EINVAL);
        assert_contains(error.message, "rack512.test is one too many; the limit is 512");
}

TEST(a_short_name_takes_the_domain_of_the_srv_records) {
        _cleanup_record_ Config *config = load("[Peers]\nHosts=_larsd._tcp.Example.org.");
        g_autofree char *name = g_ascii_strdown(g_get_host_name(), -1);
        _cleanup_free_ char *whole = xasprintf("%s%s", name, strchr(name, '.') ? "" : ".example.org");

        assert_string_equal(config->name, whole);
        assert_int_equal(list_length(config->peers.hosts), 0);
}

TEST(percent_signs_brackets_and_backslashes_are_plain_text) {
        _cleanup_record_ Config *config = load("[VM\ta=b:%41]\nGroup\t: [a]=%41\\n:[b]");
        _cleanup_record_ VmSettings *settings = vm_settings_resolve(config->settings, "a=b:%41", NULL, NULL);

        assert_string_equal(settings->group, "[a]=%41\\n:[b]");
}

/* `expected` is the words, with '|' between them. */
static void assert_command_splits(const char *value, const char *expected) {
        _cleanup_free_ char *text = xasprintf("[Integration]\nScript=%s\nmovecommand = %s\n"
                                              "[Power]\nSleep=command\nSleepCommand: %s\nWakeCommand=%s\n",
                                              value,
                                              value,
                                              value,
                                              value);
        _cleanup_record_ Config *config = load(text);
        const char *lines[] = { config->settings->script,
                                config->settings->move_command,
                                config->sleep_command,
                                config->wake_command };

        for (size_t i = 0; i < ELEMENTSOF(lines); i++) {
                g_auto(GStrv) words = NULL;

                assert_int_equal(command_line_split(lines[i], &words, NULL), 0);

                g_autofree char *joined = g_strjoinv("|", words);
                assert_string_equal(joined, expected);
        }
}

TEST(a_command_is_split_as_by_a_shell) {
        static const char *const cases[][2] = {
                { "\"/opt/my tools/hook\"", "/opt/my tools/hook" },
                { "'/opt/my tools/hook' # a comment", "/opt/my tools/hook" },
                { "\"/opt/bob's tools/hook\"", "/opt/bob's tools/hook" },
                { "/opt/my\\ tools/hook \"a b\"", "/opt/my tools/hook|a b" },
                { "/bin/echo 'issue #12'", "/bin/echo|issue #12" },
                { "/bin/echo -m'a ; b' ; it's a comment", "/bin/echo|-ma ; b" },
                { "/bin/echo 'it'\\''s #1' \"a \\\" #2\"", "/bin/echo|it's #1|a \" #2" },
                { "/bin/echo 'a #1\\\n b #2' # it's a comment", "/bin/echo|a #1 b #2" },
                { "/bin/echo 'a\\ # a comment\n b'", "/bin/echo|a b" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                assert_command_splits(cases[i][0], cases[i][1]);
}

TEST(a_whole_command_may_stand_in_quotes) {
        _cleanup_record_ Config *config = load("[Integration]\nScript=\"\"");

        assert_null(config->settings->script);
        assert_command_splits("\"/bin/echo hello 'a #1'\"", "/bin/echo|hello|a #1");
        assert_command_splits("'/bin/sh /opt/hook'", "/bin/sh|/opt/hook");
        assert_command_splits("'\"/opt/my tools/hook\" now'", "/opt/my tools/hook|now");
}

TEST(a_quoted_path_that_exists_is_never_split) {
        _cleanup_free_ char *path = xasprintf("%s/my hook", scratch), *quoted = xasprintf("\"%s\"", path);

        assert_true(g_file_set_contents("my", "", 0, NULL));
        assert_true(g_file_set_contents("my hook", "", 0, NULL));
        assert_command_splits(quoted, path);
}

TEST(quotes_hide_a_comment_and_apostrophes_do_not) {
        static const char *const cases[][2] = {
                { "'team #1'", "team #1" },
                { " 'a ; b' # it's a comment", "a ; b" },
                { "\"bob's #1\" ; \"a comment\"", "bob's #1" },
                { "bob's # the twins' VMs", "bob's" },
                { "19\" # a rack", "19\"" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *text = xasprintf("[VM]\nGroup=%s", cases[i][0]);
                _cleanup_record_ Config *config = load(text);
                _cleanup_record_ VmSettings *settings =
                        vm_settings_resolve(config->settings, "a", NULL, NULL);

                assert_string_equal(settings->group, cases[i][1]);
        }
}

TEST(a_vm_section_may_list_several_names) {
        static const struct {
                const char *header, *pinned, *free; /* names, with '|' between them */
        } cases[] = {
                { "db-1 db-2", "db-1|db-2|db-1 db-2", "db-3" },
                { "db-1, db-2,", "db-1|db-2", "db-3|" },
                { "db-1;db-2;\tweb-*", "db-1|db-2|web-7", "db-3" },
                { "\"db-1\", 'db-2'", "db-1|db-2", "db-3" },
                { "db-1 \\\n db-2", "db-1|db-2", "db-3" },
                { "my vm, db-1", "my vm|db-1", "my db" },
                { "\"my vm\" 'vm #2' db-1", "my vm|vm #2|db-1", "my|vm" },
                { "bob's ann's", "bob's|ann's", "bob" },
                { "db-[1,2] web", "db-1|db-2|web", "db-3|2]" },
                { "my\\ vm", "my vm", "my|vm" },
                { "Windows *, db-1", "Windows 11|db-1", "web|Windows" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *text = xasprintf("[VM %s]\nPin=yes", cases[i].header);
                _cleanup_record_ Config *config = load(text);

                for (int pin = 0; pin <= 1; pin++) {
                        g_auto(GStrv) names = g_strsplit(pin ? cases[i].pinned : cases[i].free, "|", -1);

                        for (char **name = names; *name; name++) {
                                _cleanup_record_ VmSettings *vm =
                                        vm_settings_resolve(config->settings, *name, NULL, NULL);

                                if (vm->pin != pin)
                                        fail_msg("[VM %s] is wrong about \"%s\".", cases[i].header, *name);
                        }
                }
        }
}

TEST(semicolons_separate_move_windows_too) {
        _cleanup_record_ Config *config = load("[Rules]\nMoveWindows=Mon 22:00-06:00; Sat");
        usec_t wait_usec;

        /* Time 0 is the start of a Thursday. */
        assert_int_equal(windows_wait(config->settings->move_windows, 0, &wait_usec, NULL), 0);
        assert_int_equal(wait_usec, 2 * USEC_PER_DAY);
}

static Error last_warning;

static void note_warning(int priority, const char *message) {
        if (priority == LOG_WARNING)
                error_format(&last_warning, "%s", message);
}

static Config *load_noting_warnings(const char *text) {
        last_warning = (Error){ "" };
        log_set_sink(note_warning);
        Config *config = load(text);
        log_set_sink(NULL);
        return config;
}

TEST(history_is_kept_for_months_as_systemd_spells_them) {
        /* systemd.time(7): a month is 30.44 days, so six are 15778800 s. */
        static const struct {
                const char *value;
                uint64_t seconds;
        } cases[] = { { "6M", 15778800 },      { "6 M", 15778800 },
                      { "6months", 15778800 }, { "0.5 Month", 1314900 },
                      { "1M1d", 2716200 },     { "1y", 31536000 },
                      { "6m", 360 },           { "6MIN", 360 } };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *text = xasprintf("[Agent]\nKeepHistory=%s", cases[i].value);
                _cleanup_record_ Config *config = load_noting_warnings(text);

                assert_int_equal(config->history_usec, cases[i].seconds * USEC_PER_SEC);
                assert_string_equal(last_warning.message, "");
        }
}

TEST(in_other_keys_a_capital_m_is_minutes_with_a_warning) {
        static const char *const keys[][2] = { { "Policy", "MigrationCost" },
                                               { "Rules", "Rest" },
                                               { "Power", "BootTime" },
                                               { "VM db", "ShutdownTimeout" } };

        record_unref(load_noting_warnings("[Host]\nMemory=512M\n[Rules]\nRest=6Min 5MS"));

        assert_string_equal(last_warning.message, "");
        for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
                _cleanup_free_ char *plain = xasprintf("[%s]\n%s=66min", keys[i][0], keys[i][1]),
                                    *text = xasprintf("[%s]\n%s=1H 6M", keys[i][0], keys[i][1]),
                                    *warning = xasprintf(FILE_NAME ":2: %s=1H 6M is read with M as minutes",
                                                         keys[i][1]);
                _cleanup_record_ Config *expected = load(plain), *config = load_noting_warnings(text);
                _cleanup_record_ VmSettings *expected_vm = vm_settings_resolve(
                                                    expected->settings, "db", NULL, NULL),
                                            *vm = vm_settings_resolve(config->settings, "db", NULL, NULL);

                assert_contains(last_warning.message, warning);
                assert_true(record_equal(vm, expected_vm));
                assert_true(config->settings->vm_settings || record_equal(config, expected));
        }
}

static int set_up(_unused_ void **state) {
        sources = g_canonicalize_filename(getenv("srcdir") ? getenv("srcdir") : ".", NULL);
        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        (void) unsetenv("CREDENTIALS_DIRECTORY");
        (void) unsetenv("RUNTIME_DIRECTORY");
        return scratch ? chdir(scratch) : -1;
}

static int tear_down(_unused_ void **state) {
        remove_flat_directory(scratch);
        g_free(scratch);
        g_free(sources);
        return 0;
}

TEST(a_link_speed_in_bits_or_without_a_unit_is_refused) {
        static const char *const speeds[] = { "10Gb", "10Gbit", "10 Gbps", "1000Mb/s", "10GBit/s", "10000" };
        _cleanup_record_ Config *config = load("[Migration]\nLinkSpeed=1192M\n");
        Error error;

        assert_int_equal(config->settings->link_bytes_per_sec, 1192 * MIB);
        for (size_t i = 0; i < ELEMENTSOF(speeds); i++) {
                _cleanup_free_ char *text = xasprintf("[Migration]\nLinkSpeed=%s\n", speeds[i]);

                assert_int_equal(load_bytes(text, strlen(text), &config, &error), -EINVAL);
                assert_contains(error.message, "1192M for 10 Gbit/s");
        }
}

TEST(a_vm_section_that_would_match_too_little_gets_a_warning) {
        static const char *const cases[][2] = {
                { "[VM db-1|db-2]", "takes '|' as part of a name" },
                { "[VM db-{1,2}]", "takes braces as part of a name" },
                { "[VM db-1] [VM db-2]", "is read as one header" },
                { "[VM a][vm b][vm c]", "is read as one header" },
                { "[VM \u201cdb-1\u201d]", "takes typographic quotes" },
                { "[VM \u2018db-1\u2019]", "takes typographic quotes" },
                { "[VM \"\"]", "names no VM" },
                { "[VM ,]", "names no VM" },
                { "[VM db-[12]", "lacks a ']'" },
        };

        record_unref(load_noting_warnings(
                "[VM]\n[VM \"a|b\" '{c}' d\\|e bob\u2019s]\n[VM db-[12] [[:digit:]][a|b]]"));
        assert_string_equal(last_warning.message, "");

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *text = xasprintf("\n%s\nPin=yes", cases[i][0]),
                                    *warning = xasprintf(FILE_NAME ":2: %s %s", cases[i][0], cases[i][1]);

                record_unref(load_noting_warnings(text));
                assert_contains(last_warning.message, warning);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(an_empty_file_gives_the_defaults),
                cmocka_unit_test(other_spellings_mean_the_same),
                cmocka_unit_test(a_mistake_is_named_with_its_line_and_remedy),
                cmocka_unit_test(a_small_file_is_read_in_little_memory),
                cmocka_unit_test(what_is_no_text_file_is_refused),
                cmocka_unit_test(a_long_list_of_hosts_is_read_whole_up_to_its_limit),
                cmocka_unit_test(a_list_of_groups_is_the_same_however_it_is_punctuated),
                cmocka_unit_test(a_host_may_have_an_address_and_a_port),
                cmocka_unit_test(this_host_takes_its_name_from_the_list),
                cmocka_unit_test(a_vm_section_takes_any_name),
                cmocka_unit_test(the_transport_gives_a_peers_uri),
                cmocka_unit_test(the_manual_lists_every_key_with_its_default),
                cmocka_unit_test(the_shipped_file_lists_every_key_and_sets_none),
                cmocka_unit_test(the_catalog_explains_every_message_id),
                cmocka_unit_test(the_largest_file_is_judged_at_once_whatever_it_repeats),
                cmocka_unit_test(the_words_of_a_list_and_the_names_of_srv_records_are_bounded),
                cmocka_unit_test(a_short_name_takes_the_domain_of_the_srv_records),
                cmocka_unit_test(a_link_speed_in_bits_or_without_a_unit_is_refused),
                cmocka_unit_test(percent_signs_brackets_and_backslashes_are_plain_text),
                cmocka_unit_test(a_command_is_split_as_by_a_shell),
                cmocka_unit_test(a_whole_command_may_stand_in_quotes),
                cmocka_unit_test(a_quoted_path_that_exists_is_never_split),
                cmocka_unit_test(quotes_hide_a_comment_and_apostrophes_do_not),
                cmocka_unit_test(a_vm_section_may_list_several_names),
                cmocka_unit_test(semicolons_separate_move_windows_too),
                cmocka_unit_test(history_is_kept_for_months_as_systemd_spells_them),
                cmocka_unit_test(in_other_keys_a_capital_m_is_minutes_with_a_warning),
                cmocka_unit_test(a_vm_section_that_would_match_too_little_gets_a_warning),
        };

        return cmocka_run_group_tests(tests, set_up, tear_down);
}
