/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The speed and the load that one migration can expect of a network interface, given those beneath it. In
 * each list of interfaces, the route names the first. */

#include "agent/network/route.h"
#include "tests/unit/test.h"

#define GBIT UINT64_C(125000000)
#define LINK(index_, kind_, master_, gbits, ...)                                     \
        {                                                                            \
                .index = (index_), .kind = (kind_), .master = (master_), .up = true, \
                .bytes_per_sec = GBIT * (gbits), __VA_ARGS__                         \
        }
#define CARD(index, master, gbits, ...) LINK(index, NULL, master, gbits, __VA_ARGS__)
#define TRACE(...) trace_of((const Interface[]){ __VA_ARGS__, { 0 } })
#define GBITS(...) (TRACE(__VA_ARGS__).bytes_per_sec / GBIT)

static LinkReading trace_of(const Interface *interfaces) {
        g_autoptr(GArray) array = g_array_new(false, false, sizeof(Interface));

        for (const Interface *interface = interfaces; interface->index != 0; interface++)
                g_array_append_vals(array, interface, 1);
        return link_trace(array, interfaces->index);
}

TEST(one_stream_gets_one_member_of_a_bond_or_a_team) {
        assert_int_equal(GBITS(LINK(1, "bond", 0, 20), CARD(2, 1, 10), CARD(3, 1, 10)), 10);
        assert_int_equal(GBITS(LINK(1, "bond", 0, 35), CARD(2, 1, 25), CARD(3, 1, 10)), 10);
        assert_int_equal(GBITS(LINK(1, "team", 0, 20), CARD(2, 1, 10), CARD(3, 1, 10)), 10);
        assert_int_equal(GBITS(LINK(1, "bond", 0, 0), CARD(2, 1, 0), CARD(3, 1, 0)), 0);

        /* Active-backup, before and after a failover. */
        assert_int_equal(GBITS(LINK(1, "bond", 0, 10), CARD(2, 1, 10), CARD(3, 1, 1)), 10);
        assert_int_equal(GBITS(LINK(1, "bond", 0, 1), CARD(2, 1, 10), CARD(3, 1, 1)), 1);
}

TEST(a_bridge_or_a_vlan_has_the_speed_of_the_cards_beneath_it) {
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 50),
                               LINK(2, "tun", 1, 10),
                               LINK(3, "veth", 1, 10),
                               LINK(4, "vlan", 1, 50, .parent = 5),
                               LINK(5, "bond", 0, 50),
                               CARD(6, 5, 25),
                               CARD(7, 5, 25),
                               CARD(8, 0, 1)),
                         25);
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 10),
                               CARD(2, 1, 10),
                               { .index = 3, .master = 1, .bytes_per_sec = GBIT }),
                         10);
}

TEST(open_vswitch_has_the_speed_of_the_cards_on_its_datapath) {
        assert_int_equal(GBITS(LINK(1, "openvswitch", 0, 0),
                               { .index = 2, .kind = "openvswitch" },
                               CARD(3, 2, 25),
                               CARD(4, 2, 25),
                               LINK(5, "tun", 2, 10),
                               LINK(6, "veth", 2, 10),
                               LINK(7, "bridge", 0, 1),
                               CARD(8, 7, 1)),
                         25);
}

TEST(a_speed_that_a_driver_makes_up_is_unknown) {
        assert_int_equal(GBITS(LINK(1, "tun", 0, 10)), 0);
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 10), LINK(2, "tun", 1, 10)), 0);
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 10), LINK(2, "veth", 1, 10), CARD(3, 1, 0)), 0);
}

TEST(a_bonds_load_is_that_of_its_busiest_member) {
        LinkReading before = TRACE(LINK(1, "bond", 0, 2), CARD(2, 1, 1, .sent_bytes = 900), CARD(3, 1, 1));
        LinkReading after = TRACE(
                LINK(1, "bond", 0, 2), CARD(2, 1, 1, .sent_bytes = 1000), CARD(3, 1, 1, .sent_bytes = 300));
        LinkReading other = TRACE(CARD(4, 0, 1));
        uint64_t bytes = 0;

        assert_true(link_busiest_bytes(&before, &after, &bytes));
        assert_int_equal(bytes, 300);
        assert_false(link_busiest_bytes(&before, &other, &bytes));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(one_stream_gets_one_member_of_a_bond_or_a_team),
                cmocka_unit_test(a_bridge_or_a_vlan_has_the_speed_of_the_cards_beneath_it),
                cmocka_unit_test(open_vswitch_has_the_speed_of_the_cards_on_its_datapath),
                cmocka_unit_test(a_speed_that_a_driver_makes_up_is_unknown),
                cmocka_unit_test(a_bonds_load_is_that_of_its_busiest_member),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
