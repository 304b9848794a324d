/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The list of hosts, from the C library's resolver and a name server on loopback. */

#include <pthread.h>
#include <resolv.h>
#include <stdatomic.h>
#include <syslog.h>
#include <unistd.h>

#include "agent/daemon.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/host-list.h"
#include "policy/fleet/neighbours.h"
#include "policy/power/power.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"

#define SERVICE "_larsd._tcp.rack0.test"
#define PORT 4711
#define TTL_SECONDS 600

enum {
        FLAW_NONE,
        FLAW_SERVER_FAILS,
        FLAW_NO_SUCH_NAME,
        FLAW_CUT_SHORT,
        FLAW_TRUNCATED,
        FLAW_BAD_TARGETS,
};

/* _larsd._tcp.DOMAIN has the targets KVM0.DOMAIN, KVM1.DOMAIN and so on. */
static struct {
        atomic_uint n_hosts, questions;
        atomic_int flaw;
        atomic_bool silent;
} zone;

static int listener;
static uint16_t server_port;
static char *scratch;
static sd_event *loop;
static HostList *list;
static unsigned changes;
static sd_event_source *list_timer;
static usec_t next_question_usec;
static unsigned rests;

/* --- The name server --- */

static void put16(GByteArray *bytes, unsigned value) {
        g_byte_array_append(bytes, (uint8_t[]){ (uint8_t) (value >> 8), (uint8_t) value }, 2);
}

static void put_record(GByteArray *answer, const uint8_t *domain, unsigned number) {
        _cleanup_free_ char *label =
                xasprintf(zone.flaw == FLAW_BAD_TARGETS ? "-oProxy %u" : "KVM%u", number);
        unsigned length = strlen(label), domain_length = strlen((const char *) domain) + 1;
        const unsigned fields[] = { 0xc000 | NS_HFIXEDSZ,       ns_t_srv, ns_c_in, 0,   TTL_SECONDS,
                                    7 + length + domain_length, 0,        0,       PORT };

        for (size_t i = 0; i < ELEMENTSOF(fields); i++)
                put16(answer, fields[i]);
        g_byte_array_append(answer, &(uint8_t){ (uint8_t) length }, 1);
        g_byte_array_append(answer, (const uint8_t *) label, length);
        g_byte_array_append(answer, domain, domain_length);
}

static GByteArray *answer_to(const uint8_t *question, unsigned turn) {
        static const unsigned flags[] = { [FLAW_SERVER_FAILS] = ns_r_servfail,
                                          [FLAW_NO_SUCH_NAME] = ns_r_nxdomain,
                                          [FLAW_TRUNCATED] = 0x200,
                                          [FLAW_BAD_TARGETS] = 0 };
        const uint8_t *name = question + NS_HFIXEDSZ;
        unsigned flag = flags[zone.flaw], count = flag & 0xf ? 0 : zone.n_hosts;
        const unsigned header[] = {
                ns_get16(question), 0x8580 | flag, 1, count + (zone.flaw == FLAW_CUT_SHORT), 0, 0
        };
        GByteArray *answer = g_byte_array_new();

        for (size_t i = 0; i < ELEMENTSOF(header); i++)
                put16(answer, header[i]);
        g_byte_array_append(answer, name, strlen((const char *) name) + 1 + NS_QFIXEDSZ);
        for (unsigned i = 0; i < count; i++)
                put_record(answer, name + strlen("._larsd._tcp"), (i + turn) % count);
        return answer;
}

static void *serve(_unused_ void *userdata) {
        for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
                uint8_t size[2], question[NS_PACKETSZ] = { 0 };

                if (recv(fd, size, 2, MSG_WAITALL) != 2 ||
                    recv(fd, question, MIN(ns_get16(size), sizeof question), MSG_WAITALL) <= 0)
                        continue;
                unsigned turn = zone.questions++;
                while (zone.silent)
                        g_usleep(USEC_PER_MSEC);

                g_autoptr(GByteArray) answer = answer_to(question, turn);
                ns_put16(answer->len, size);
                (void) send(fd, size, 2, MSG_NOSIGNAL | MSG_MORE);
                (void) send(fd, answer->data, answer->len, MSG_NOSIGNAL);
        }
        return NULL;
}

/* The linker's --wrap sends the code under test here. */
int __real___res_ninit(res_state resolver);
int __wrap___res_ninit(res_state resolver);
void __real_timer_set(sd_event_source *timer, usec_t at_usec);
void __wrap_timer_set(sd_event_source *timer, usec_t at_usec);

/* As if resolv.conf named only this server, with "options use-vc". */
int __wrap___res_ninit(res_state resolver) {
        int r = __real___res_ninit(resolver);

        resolver->nscount = 1;
        resolver->nsaddr_list[0] =
                (struct sockaddr_in){ AF_INET, htons(server_port), { htonl(INADDR_LOOPBACK) } };
        resolver->options = RES_INIT | RES_RECURSE | RES_USEVC;
        return r;
}

void __wrap_timer_set(sd_event_source *timer, usec_t at_usec) {
        if (sd_event_source_get_userdata(timer) == list && list && at_usec > 0) {
                list_timer = timer;
                next_question_usec = at_usec;
                rests++;
        }
        __real_timer_set(timer, at_usec);
}

static usec_t skipped_usec;

usec_t __real_clock_now(void);
usec_t __wrap_clock_now(void);

usec_t __wrap_clock_now(void) {
        return __real_clock_now() + skipped_usec;
}

/* --- The tests --- */

static Config *load(const char *hosts) {
        _cleanup_free_ char *text =
                xasprintf("[Agent]\nName=kvm0.rack0.test\nLibvirtURI=test:///default\nStateDirectory=%s\n"
                          "[Peers]\nCAFile=%s/none\nHosts=%s",
                          scratch,
                          scratch,
                          hosts);
        Config *config = NULL;

        assert_true(g_file_set_contents("larsd.conf", text, -1, NULL));
        assert_int_equal(config_load("larsd.conf", &config, NULL), 0);
        return config;
}

static void configure(const char *hosts) {
        _cleanup_record_ Config *config = load(hosts);

        host_list_configure(list, config);
}

static bool lacks(const char *words) {
        return strstr(strempty(host_list_lack(list)), words);
}

static void start_with_three(void) {
        configure(SERVICE);
        run_until(loop, host_list_is_complete(list));
}

static bool has_rested_since(unsigned before) {
        return rests > before;
}

/* Skips to the time for which the list has set its timer, and waits until it has set it anew. */
static void ask_again(void) {
        unsigned before = rests;

        if (list_timer) {
                skipped_usec += usec_sub(next_question_usec, clock_now());
                __real_timer_set(list_timer, 0);
        }
        run_until(loop, has_rested_since(before));
}

TEST(ten_thousand_hosts_come_from_ten_names) {
        g_autoptr(GString) words = g_string_new("kvm0.rack0.test=192.0.2.1");

        zone.n_hosts = 1000;
        for (int i = 0; i < 10; i++)
                g_string_append_printf(words, " _larsd._tcp.rack%d.test", i);
        configure(words->str);
        assert_false(host_list_is_complete(list));
        run_until(loop, host_list_is_complete(list));

        const GPtrArray *hosts = host_list_hosts(list);
        const ListedHost *first = hosts->pdata[0], *last = hosts->pdata[9999];
        assert_int_equal(hosts->len, 10000);
        assert_string_equal(first->address, "192.0.2.1");
        assert_string_equal(last->name, "kvm999.rack9.test");
        assert_int_equal(last->port, PORT);
        assert_null(host_list_lack(list));
        assert_int_equal(changes, 1);
}

TEST(hosts_beyond_the_limit_are_left_out) {
        g_autoptr(GString) words = g_string_new(NULL);

        zone.n_hosts = 1500;
        for (int i = 0; i < 14; i++)
                g_string_append_printf(words, " _larsd._tcp.rack%d.test", i);
        configure(words->str);
        run_until(loop, lacks("more than 20000 hosts"));
        assert_int_equal(host_list_hosts(list)->len, 20000);
}

TEST(a_change_is_found_when_the_time_to_live_is_over) {
        start_with_three();
        assert_near(usec_to_seconds(next_question_usec - clock_now()), TTL_SECONDS, 60);

        /* The server turns its records round for each answer. */
        ask_again();
        assert_int_equal(changes, 1);

        zone.n_hosts = 4;
        ask_again();
        assert_int_equal(changes, 2);
        assert_int_equal(host_list_hosts(list)->len, 4);
}

TEST(a_name_that_fails_keeps_its_last_answer) {
        static const char *const causes[] = {
                [FLAW_SERVER_FAILS] = "no name server gives an answer",
                [FLAW_NO_SUCH_NAME] = "it has no SRV records",
                [FLAW_CUT_SHORT] = "the answer is damaged",
                [FLAW_TRUNCATED] = "spread them over several names",
                [FLAW_BAD_TARGETS] = "its SRV records name no host",
        };

        start_with_three();
        for (size_t flaw = FLAW_NONE + 1; flaw < ELEMENTSOF(causes); flaw++) {
                zone.flaw = (int) flaw;
                ask_again();
                assert_contains(host_list_lack(list), causes[flaw]);
                assert_int_equal(host_list_hosts(list)->len, 3);
        }
        configure(SERVICE);
        assert_int_equal(host_list_hosts(list)->len, 3);

        zone.flaw = FLAW_NONE;
        run_until(loop, !host_list_lack(list));
}

TEST(a_silent_server_holds_up_neither_the_loop_nor_a_reload) {
        zone.silent = true;
        configure(SERVICE);
        run_until(loop, zone.questions > 0);

        configure("kvm0.rack0.test kvm7");
        assert_true(host_list_is_complete(list));
        zone.silent = false;
        ask_again();
        assert_int_equal(host_list_hosts(list)->len, 2);
}

TEST(a_host_that_dns_leaves_out_says_so) {
        configure("_larsd._tcp.rack1.test");
        run_until(loop, lacks("DNS doesn't list this host as kvm0.rack0.test"));
}

static void launch(Daemon **daemon) {
        _cleanup_record_ Config *config = load(SERVICE);

        assert_int_equal(daemon_new(loop, "larsd.conf", config, daemon, NULL), 0);
}

static void stop(Daemon *daemon) {
        assert_true(daemon_stop(daemon));
        daemon_free(daemon);
}

TEST(a_daemon_takes_its_neighbours_from_dns_and_forgets_no_sleeper_meanwhile) {
        _cleanup_record_ Sleeper *sleeper = record_new(&sleeper_schema);
        Daemon *daemon;

        *sleeper = (Sleeper){ xstrdup("kvm1.rack0.test"), POWER_ASLEEP, .boot_usec = USEC_PER_MINUTE };
        zone.flaw = FLAW_SERVER_FAILS;
        launch(&daemon);
        store_put(daemon_store(daemon), TABLE_SLEEPERS, sleeper->name, sleeper, false);
        stop(daemon);

        launch(&daemon);
        run_until(loop, daemon_agent(daemon)->host_up);
        assert_int_equal(daemon_reload(daemon, NULL), 0);
        assert_non_null(power_sleeper(daemon_agent(daemon), sleeper->name));

        /* With no certificate it dials none of them. */
        zone.flaw = FLAW_NONE;
        zone.n_hosts = 1000;
        assert_int_equal(daemon_reload(daemon, NULL), 0);
        run_until(loop, peer_link_peer_at(daemon_peer_link(daemon), 0));
        assert_non_null(peer_link_peer_at(daemon_peer_link(daemon), NEIGHBOURS_MAX - 1));
        assert_null(peer_link_peer_at(daemon_peer_link(daemon), NEIGHBOURS_MAX));
        stop(daemon);
}

static void on_changed(_unused_ void *userdata) {
        changes++;
}

static int set_up(_unused_ void **state) {
        zone.n_hosts = 3;
        zone.flaw = FLAW_NONE;
        zone.questions = changes = 0;
        skipped_usec = 0;
        list_timer = NULL;
        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        if (!scratch || chdir(scratch) < 0 || sd_event_new(&loop) < 0)
                return -1;
        list = host_list_new(loop, on_changed, NULL);
        return 0;
}

static int tear_down(_unused_ void **state) {
        zone.silent = false;
        assert_true(host_list_stop(list, clock_now() + PATIENCE_USEC));
        host_list_free(TAKE_PTR(list));
        sd_event_unref(loop);
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

#define DNS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                DNS_TEST(ten_thousand_hosts_come_from_ten_names),
                DNS_TEST(hosts_beyond_the_limit_are_left_out),
                DNS_TEST(a_change_is_found_when_the_time_to_live_is_over),
                DNS_TEST(a_name_that_fails_keeps_its_last_answer),
                DNS_TEST(a_silent_server_holds_up_neither_the_loop_nor_a_reload),
                DNS_TEST(a_host_that_dns_leaves_out_says_so),
                DNS_TEST(a_daemon_takes_its_neighbours_from_dns_and_forgets_no_sleeper_meanwhile),
        };
        pthread_t server;

        (void) setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=no-bus", true);
        journal_open();
        journal_set_level(LOG_ERR);
        clock_start();
        listener = reserve_port(&server_port);
        if (listen(listener, 8) < 0 || pthread_create(&server, NULL, serve, NULL) != 0)
                return 1;

        int failures = cmocka_run_group_tests(tests, NULL, NULL);
        (void) shutdown(listener, SHUT_RDWR);
        (void) pthread_join(server, NULL);
        return failures;
}
