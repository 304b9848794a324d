/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a lab's host lacks. None switches anything off or on.
 *
 *   mock-machine card MAC         a network card: exits once a magic packet for that address comes
 *   mock-machine logind           prints each call, grants Suspend and denies PowerOff
 *   mock-machine watchdog SOCKET  a service manager: prints the time in ms whenever its watchdog is fed */

#include <netinet/ether.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>
#include <systemd/sd-bus.h>
#include <time.h>

#include "base/macro.h"

#define MAGIC_BYTES (17 * ETH_ALEN)

static int be_card(const char *text) {
        struct sockaddr_in address = { AF_INET, htons(9) };
        const struct ether_addr *mac = ether_aton(text);
        uint8_t wanted[MAGIC_BYTES], packet[MAGIC_BYTES + 1];
        int fd = socket(AF_INET, SOCK_DGRAM, 0);

        if (!mac || fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof address) < 0)
                return EXIT_FAILURE;
        for (size_t i = 0; i < sizeof wanted; i++)
                wanted[i] = i < ETH_ALEN ? 0xff : mac->ether_addr_octet[i % ETH_ALEN];

        for (ssize_t size; (size = recv(fd, packet, sizeof packet, 0)) >= 0;)
                if ((size_t) size == sizeof wanted && memcmp(packet, wanted, sizeof wanted) == 0)
                        return EXIT_SUCCESS;
        return EXIT_FAILURE;
}

static int on_call(sd_bus_message *call, _unused_ void *userdata, sd_bus_error *error) {
        int interactive;

        if (!sd_bus_message_is_method_call(call, "org.freedesktop.login1.Manager", NULL) ||
            sd_bus_message_read(call, "b", &interactive) < 0)
                return 0;
        dprintf(1, "%s %d\n", sd_bus_message_get_member(call), interactive);
        if (streq(sd_bus_message_get_member(call), "Suspend"))
                return sd_bus_reply_method_return(call, NULL);
        return sd_bus_error_set(error, SD_BUS_ERROR_ACCESS_DENIED, "The mock denies it.");
}

static int be_logind(void) {
        _cleanup_(sd_bus_unrefp) sd_bus *bus = NULL;

        if (sd_bus_open_system(&bus) < 0 ||
            sd_bus_add_object(bus, NULL, "/org/freedesktop/login1", on_call, NULL) < 0 ||
            sd_bus_request_name(bus, "org.freedesktop.login1", 0) < 0)
                return EXIT_FAILURE;

        dprintf(1, "ready\n");
        for (int r; (r = sd_bus_process(bus, NULL)) >= 0;)
                if (r == 0)
                        (void) sd_bus_wait(bus, UINT64_MAX);
        return EXIT_SUCCESS;
}

static int be_watchdog(const char *path) {
        struct sockaddr_un address = { AF_UNIX };
        int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
        struct timespec now;
        char text[1024];

        (void) snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
        if (fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof address) < 0)
                return EXIT_FAILURE;

        for (ssize_t size; (size = recv(fd, text, sizeof text - 1, 0)) >= 0;) {
                text[size] = 0;
                if (streq(text, "WATCHDOG=1") && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
                        dprintf(1, "%lld\n", (long long) now.tv_sec * 1000 + now.tv_nsec / 1000000);
        }
        return EXIT_FAILURE;
}

int main(int argc, char *argv[]) {
        if (argc == 3 && streq(argv[1], "card"))
                return be_card(argv[2]);
        if (argc == 3 && streq(argv[1], "watchdog"))
                return be_watchdog(argv[2]);
        return argc == 2 && streq(argv[1], "logind") ? be_logind() : EXIT_FAILURE;
}
