/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What the lab's Linux guest runs. Five times a second it writes a numbered block to its disk, sends that
 * number to a peer that echoes it, and checks some of its memory. It prints the small guest's lines (see
 * guest.c) and two of its own:
 *
 *   T <counter> <bad pages> <boot> <second of the day>;
 *   W <block>;          the disk has acknowledged the write and its flush; the block holds "<block> <boot>"
 *   FOREIGN <block>;    something else had written the block first
 *   IOERROR <block>;
 *   OFF <boot>;         it was shut down cleanly
 *   ECHOED <block>;     the number came back over the connection
 *   BROKEN <why>;       the connection has ended, and only the next boot opens another
 *
 * usage: linux-workload DISK FIRST_MIB PEER_ADDRESS FILL_MIB
 */

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
        MIB = 1 << 20,
        BLOCK_BYTES = 4096,
        PAGE_BYTES = 4096,
        PAGES_CHECKED_PER_BEAT = 512,
        BEAT_USEC = 200 * 1000,
        ECHO_PORT = 7,
        SECONDS_PER_DAY = 24 * 60 * 60,
};

typedef struct WorkloadDisk {
        int fd;
        off_t first_byte;
        uint32_t next_block;
} WorkloadDisk;

typedef struct EchoConnection {
        int fd; /* -1 once it is broken */
        uint32_t next_echo;
} EchoConnection;

typedef struct NumberedPage {
        uint64_t number; /* counted from 1, since QEMU doesn't send a page of zeros */
        char rest[PAGE_BYTES - sizeof(uint64_t)];
} NumberedPage;

typedef struct WorkloadMemory {
        volatile NumberedPage *pages;
        size_t count;
        size_t next;
        unsigned bad_pages;
} WorkloadMemory;

static volatile sig_atomic_t shutting_down;
static _Alignas(BLOCK_BYTES) char buffer[BLOCK_BYTES];

static void note_shutdown(int signal_number) {
        shutting_down = signal_number;
}

static off_t next_offset(const WorkloadDisk *disk) {
        return disk->first_byte + (off_t) disk->next_block * BLOCK_BYTES;
}

static bool next_block_is_taken(const WorkloadDisk *disk) {
        if (pread(disk->fd, buffer, BLOCK_BYTES, next_offset(disk)) == BLOCK_BYTES)
                return buffer[0] != 0;

        printf("IOERROR %" PRIu32 ";\n", disk->next_block);
        return false;
}

/* Goes on after the blocks of earlier boots. */
static WorkloadDisk open_disk(const char *path, off_t first_byte) {
        WorkloadDisk disk = { .fd = open(path, O_RDWR | O_DIRECT | O_DSYNC), .first_byte = first_byte };

        if (disk.fd < 0)
                err(EXIT_FAILURE, "%s", path);
        while (next_block_is_taken(&disk))
                disk.next_block++;
        return disk;
}

static void write_block(WorkloadDisk *disk, uint32_t boot) {
        if (next_block_is_taken(disk))
                printf("FOREIGN %" PRIu32 ";\n", disk->next_block);

        memset(buffer, 0, BLOCK_BYTES);
        snprintf(buffer, BLOCK_BYTES, "%" PRIu32 " %" PRIu32, disk->next_block, boot);
        if (pwrite(disk->fd, buffer, BLOCK_BYTES, next_offset(disk)) == BLOCK_BYTES)
                printf("W %" PRIu32 ";\n", disk->next_block);
        else
                printf("IOERROR %" PRIu32 ";\n", disk->next_block);
        disk->next_block++;
}

static void give_up(EchoConnection *connection, const char *why) {
        printf("BROKEN %s;\n", why);
        close(connection->fd);
        connection->fd = -1;
}

static EchoConnection connect_to_peer(const char *address, uint32_t first_number) {
        struct sockaddr_in peer = { .sin_family = AF_INET, .sin_port = htons(ECHO_PORT) };
        EchoConnection connection = { .fd = socket(AF_INET, SOCK_STREAM, 0), .next_echo = first_number };

        if (inet_pton(AF_INET, address, &peer.sin_addr) != 1)
                errx(EXIT_FAILURE, "%s is not an IPv4 address", address);
        if (connect(connection.fd, (const struct sockaddr *) &peer, sizeof(peer)) < 0)
                give_up(&connection, strerror(errno));
        return connection;
}

static void send_number(EchoConnection *connection, uint32_t number) {
        if (connection->fd >= 0 && send(connection->fd, &number, sizeof(number), MSG_NOSIGNAL) < 0)
                give_up(connection, strerror(errno));
}

/* Takes the whole numbers that have come back, and doesn't wait for more. */
static void receive_echoes(EchoConnection *connection) {
        while (connection->fd >= 0) {
                uint32_t number;
                ssize_t size = recv(connection->fd, &number, sizeof(number), MSG_DONTWAIT | MSG_PEEK);

                if (size < 0 && errno != EAGAIN)
                        give_up(connection, strerror(errno));
                else if (size == 0)
                        give_up(connection, "the peer closed it");
                else if (size != sizeof(number))
                        return;
                else if (recv(connection->fd, &number, sizeof(number), 0) < 0 ||
                         number != connection->next_echo)
                        give_up(connection, "a wrong number came back");
                else
                        printf("ECHOED %" PRIu32 ";\n", connection->next_echo++);
        }
}

static WorkloadMemory fill_memory(size_t bytes) {
        WorkloadMemory memory = { .pages = aligned_alloc(PAGE_BYTES, bytes), .count = bytes / PAGE_BYTES };

        if (!memory.pages || memory.count == 0)
                errx(EXIT_FAILURE, "can't fill %zu bytes of memory", bytes);
        for (size_t i = 0; i < memory.count; i++)
                memory.pages[i].number = i + 1;
        return memory;
}

static void check_memory(WorkloadMemory *memory) {
        for (int i = 0; i < PAGES_CHECKED_PER_BEAT; i++) {
                if (memory->pages[memory->next].number != memory->next + 1)
                        memory->bad_pages++;
                memory->next = (memory->next + 1) % memory->count;
        }
}

int main(int argc, char **argv) {
        if (argc != 5)
                errx(EXIT_FAILURE, "usage: linux-workload DISK FIRST_MIB PEER_ADDRESS FILL_MIB");

        setlinebuf(stdout);
        putchar('\n'); /* the firmware may have left a line unfinished */
        signal(SIGTERM, note_shutdown);

        uint32_t boot;
        if (getrandom(&boot, sizeof(boot), GRND_INSECURE) < 0)
                err(EXIT_FAILURE, "can't draw a boot number");

        WorkloadMemory memory = fill_memory(strtoul(argv[4], NULL, 10) * MIB);
        WorkloadDisk disk = open_disk(argv[1], strtol(argv[2], NULL, 10) * MIB);
        EchoConnection connection = connect_to_peer(argv[3], disk.next_block);

        for (unsigned beat = 1; !shutting_down; beat++) {
                write_block(&disk, boot);
                send_number(&connection, disk.next_block - 1);
                check_memory(&memory);
                printf("T %u %u %" PRIu32 " %d;\n",
                       beat,
                       memory.bad_pages,
                       boot,
                       (int) (time(NULL) % SECONDS_PER_DAY));
                usleep(BEAT_USEC);
                receive_echoes(&connection);
        }
        printf("OFF %" PRIu32 ";\n", boot);
        return EXIT_SUCCESS;
}
