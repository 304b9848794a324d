/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The lab's guest: a 32-bit multiboot kernel that shows whether a move kept it intact. Ten times a second it
 * prints "T <counter> <bad pages> <boot> <second of the day>;" on the first serial port. Lost memory raises
 * the number of bad pages, and a reboot resets the counter and draws a new boot number. At the power button
 * it prints "OFF <boot>;" and powers off.
 *
 * It also writes numbered records to the first sectors of its virtio disk, round and round, and prints
 * "W <number>;" once the disk has acknowledged one. The numbers go on from those that it finds at boot.
 * Before each write it reads all records back, and prints "LOST <number>;" for one that is missing and
 * "FOREIGN <number>;" for one that it didn't write. "IOERROR <number>;" is a request that failed.
 *
 * Command line: rate=<pages rewritten a second> span=<MiB they cycle through> deaf=<1 to ignore the button>
 * fill=<1 to write the whole span at boot> linger=<seconds from the button to the power-off>
 *               disk=<1 to use the first virtio disk>
 */

#include <stdbool.h>
#include <stdint.h>

enum {
        TICKS_PER_SECOND = 20, /* the PIT cannot run as slowly as 10 Hz */
        TICKS_PER_HEARTBEAT = 2,

        MIB = 1 << 20,
        PAGE_SIZE = 4096,
        WORDS_PER_PAGE = PAGE_SIZE / sizeof(uint32_t),
        SPAN_START_MIB = 2, /* above this kernel and its boot data */
        PAGES_PER_FLUSH = 64,

        PIC_COMMAND = 0x20,
        PIC_DATA = 0x21,
        PIT_COUNTER = 0x40,
        PIT_COMMAND = 0x43,
        PIT_HZ = 1193182,
        SERIAL_DATA = 0x3f8,
        SERIAL_STATUS = 0x3fd,
        SERIAL_READY = 0x20,

        RTC_INDEX = 0x70,
        RTC_DATA = 0x71,
        RTC_SECONDS = 0,
        RTC_MINUTES = 2,
        RTC_HOURS = 4,

        /* The firmware puts the PIIX4's power management registers at 0x600. */
        ACPI_STATUS = 0x600,
        ACPI_ENABLE = 0x602,
        ACPI_CONTROL = 0x604,
        ACPI_POWER_BUTTON = 1 << 8,
        ACPI_POWER_OFF = 1 << 13,

        PCI_ADDRESS = 0xcf8,
        PCI_DATA = 0xcfc,
        PCI_SLOTS = 32,
        PCI_ID = 0,
        PCI_COMMAND = 4,
        PCI_BAR0 = 0x10,
        PCI_PORTS_AND_DMA = 1 << 0 | 1 << 2,

        /* Virtio's legacy interface. The registers are ports, counted from the one in BAR 0. */
        VIRTIO_BLOCK_ID = 0x10011af4,
        VIRTIO_QUEUE_PAGE = 8,
        VIRTIO_QUEUE_SIZE = 12,
        VIRTIO_QUEUE_NOTIFY = 16,
        VIRTIO_STATUS = 18,
        VIRTIO_RESET = 0,
        VIRTIO_DRIVER_FOUND = 1 << 0 | 1 << 1,
        VIRTIO_DRIVER_READY = 1 << 2,
        VIRTIO_HAS_NEXT = 1 << 0,
        VIRTIO_DEVICE_WRITES = 1 << 1,
        VIRTIO_NO_INTERRUPT = 1 << 0,
        VIRTIO_READ = 0,
        VIRTIO_WRITE = 1,
        QUEUE_SIZE = 256, /* QEMU's default, which a legacy driver can't change */

        SECTOR_SIZE = 512,
        RECORDS = 16,

        CODE_SELECTOR = 8,
        TIMER_VECTOR = 32,
        CR0_WRITE_PROTECT = 1 << 16,
};

struct multiboot_info {
        uint32_t flags;
        uint32_t lower_kib;
        uint32_t upper_kib; /* memory above the first MiB */
        uint32_t boot_device;
        const char *command_line;
};

struct __attribute__((packed)) table_pointer {
        uint16_t limit;
        const void *base;
};

struct gate {
        uint16_t offset_low, selector, flags, offset_high;
};

/* The memory being rewritten, one page after another, round and round. */
struct span {
        uint32_t pages;
        uint32_t next_page;
        uint32_t lap;
        uint32_t bad_pages;
};

struct descriptor {
        uint64_t address;
        uint32_t length;
        uint16_t flags, next;
};

/* There is one request at a time. It starts at descriptor 0, so the list of offered requests stays zero. */
struct virtqueue {
        struct descriptor descriptors[QUEUE_SIZE];
        struct {
                uint16_t flags, count, requests[QUEUE_SIZE];
        } offered;
        _Alignas(PAGE_SIZE) struct {
                uint16_t flags, count;
                uint32_t requests[QUEUE_SIZE][2];
        } used;
};

/* Record N goes to sector N % RECORDS. Numbers start at 1, and an unwritten sector is zero. */
struct record {
        uint32_t number, boot_number;
};

union sector {
        struct record record;
        uint8_t bytes[SECTOR_SIZE];
};

struct disk {
        volatile struct virtqueue queue;
        volatile struct {
                uint32_t type, reserved;
                uint64_t sector;
        } request;
        volatile uint8_t request_status;
        volatile union sector sectors[RECORDS];

        uint16_t port;
        uint32_t boot_number;
        uint32_t last_number;
        bool was_read;
        struct record expected[RECORDS];
};

/* The multiboot header, the entry point and the stack. */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".long 0x1badb002, 2, -(0x1badb002 + 2)\n" /* 2: report the memory size */
        ".globl _start\n"
        "_start:\n"
        "	mov $stack + 4096, %esp\n"
        "	push %ebx\n"
        "	call guest_main\n"
        ".lcomm stack, 4096\n"
        ".popsection\n");

static void port_write(uint16_t port, uint8_t value) {
        __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static uint8_t port_read(uint16_t port) {
        uint8_t value;

        __asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
        return value;
}

static void port_write_word(uint16_t port, uint16_t value) {
        __asm__ volatile("outw %0, %1" : : "a"(value), "Nd"(port));
}

static uint16_t port_read_word(uint16_t port) {
        uint16_t value;

        __asm__ volatile("inw %1, %0" : "=a"(value) : "Nd"(port));
        return value;
}

static void port_write_long(uint16_t port, uint32_t value) {
        __asm__ volatile("outl %0, %1" : : "a"(value), "Nd"(port));
}

static uint32_t port_read_long(uint16_t port) {
        uint32_t value;

        __asm__ volatile("inl %1, %0" : "=a"(value) : "Nd"(port));
        return value;
}

static uint32_t read_rtc(uint8_t index) {
        port_write(RTC_INDEX, index);
        const uint8_t digits = port_read(RTC_DATA);

        return (digits >> 4) * 10 + (digits & 0xf);
}

/* QEMU's clock follows the machine's, also while the guest stands still. */
static uint32_t second_of_day(void) {
        uint32_t seconds, minutes;

        do {
                seconds = read_rtc(RTC_SECONDS);
                minutes = read_rtc(RTC_HOURS) * 60 + read_rtc(RTC_MINUTES);
        } while (seconds != read_rtc(RTC_SECONDS));
        return minutes * 60 + seconds;
}

/* No two boots take the same number of cycles. */
static uint32_t draw_boot_number(void) {
        return (uint32_t) __builtin_ia32_rdtsc() % 1000000000;
}

static void print_char(char c) {
        while (!(port_read(SERIAL_STATUS) & SERIAL_READY))
                continue;
        port_write(SERIAL_DATA, c);
}

static void print_number(uint32_t number) {
        if (number >= 10)
                print_number(number / 10);
        print_char('0' + number % 10);
}

static void print_line(const char *word, const uint32_t *numbers, uint32_t count) {
        while (*word)
                print_char(*word++);
        for (uint32_t i = 0; i < count; i++) {
                print_char(' ');
                print_number(numbers[i]);
        }
        print_char(';'); /* tells a whole line from one that a move has cut */
        print_char('\n');
}

/* The number that follows `key` in `line`, or 0 if there is none. */
static uint32_t number_after(const char *line, const char *key) {
        for (; *line; line++) {
                uint32_t i = 0, number = 0;

                while (key[i] && line[i] == key[i])
                        i++;
                if (key[i])
                        continue;
                for (; line[i] >= '0' && line[i] <= '9'; i++)
                        number = number * 10 + (line[i] - '0');
                return number;
        }
        return 0;
}

/* The interrupt exists only to end a hlt. */
__attribute__((interrupt)) static void on_timer(void *frame) {
        (void) frame;
}

static void start_timer(void) {
        /* Null, flat code and flat data: multiboot promises no usable GDT. */
        static uint64_t gdt[] = { 0, 0x00cf9b000000ffff, 0x00cf93000000ffff };
        static struct gate idt[TIMER_VECTOR + 1];
        const struct table_pointer gdt_pointer = { sizeof gdt - 1, gdt };
        const struct table_pointer idt_pointer = { sizeof idt - 1, idt };
        const uint32_t handler = (uintptr_t) on_timer;
        const uint32_t divisor = PIT_HZ / TICKS_PER_SECOND;

        idt[TIMER_VECTOR] = (struct gate){
                .offset_low = handler & 0xffff,
                .selector = CODE_SELECTOR,
                .flags = 0x8e00, /* present, 32-bit interrupt gate */
                .offset_high = handler >> 16,
        };
        __asm__ volatile("lgdt %0; lidt %1" : : "m"(gdt_pointer), "m"(idt_pointer) : "memory");

        port_write(PIC_COMMAND, 0x11);      /* initialise, with three words: */
        port_write(PIC_DATA, TIMER_VECTOR); /* the vector of IRQ 0, */
        port_write(PIC_DATA, 0x04);         /* second PIC on IRQ 2, */
        port_write(PIC_DATA, 0x03);         /* automatic end of interrupt */
        port_write(PIC_DATA, 0xfe);         /* mask all but IRQ 0 */

        port_write(PIT_COMMAND, 0x34); /* channel 0, periodic */
        port_write(PIT_COUNTER, divisor & 0xff);
        port_write(PIT_COUNTER, divisor >> 8);
}

/*
 * While it migrates, QEMU 7.2 TCG misses writes to pages that are already in
 * its TLB. Changing CR0.WP empties that TLB and, with paging off, does no more.
 */
static void flush_tlb(void) {
        uint32_t cr0;

        __asm__ volatile("mov %%cr0, %0" : "=r"(cr0));
        __asm__ volatile("mov %0, %%cr0" : : "r"(cr0 ^ CR0_WRITE_PROTECT) : "memory");
}

static void sleep_until_tick(void) {
        flush_tlb();
        __asm__ volatile("sti; hlt; cli" : : : "memory");
}

/* Checks the stamp left at both ends of a page a lap ago, and writes the next. */
static void rewrite_next_page(struct span *span) {
        volatile uint32_t *first =
                (uint32_t *) (uintptr_t) (SPAN_START_MIB * MIB + span->next_page * PAGE_SIZE);
        volatile uint32_t *last = first + WORDS_PER_PAGE - 1;
        const uint32_t stamp = span->lap * span->pages + span->next_page + 1;
        const uint32_t previous = stamp - span->pages;

        if (span->next_page % PAGES_PER_FLUSH == 0)
                flush_tlb();
        if (span->lap > 0 && (*first != previous || *last != previous))
                span->bad_pages++;
        *first = stamp;
        *last = stamp;
        if (++span->next_page == span->pages) {
                span->next_page = 0;
                span->lap++;
        }
}

/* Returns the port through which that register of a device on the first PCI bus is read and written. */
static uint16_t select_pci_register(uint32_t slot, uint32_t offset) {
        port_write_long(PCI_ADDRESS, 1U << 31 | slot << 11 | offset);
        return PCI_DATA;
}

/* Returns the first port of the first virtio disk, or 0 if there is none. */
static uint16_t enable_first_disk(void) {
        for (uint32_t slot = 0; slot < PCI_SLOTS; slot++) {
                if (port_read_long(select_pci_register(slot, PCI_ID)) != VIRTIO_BLOCK_ID)
                        continue;
                port_write_word(select_pci_register(slot, PCI_COMMAND), PCI_PORTS_AND_DMA);
                return port_read_long(select_pci_register(slot, PCI_BAR0)) & ~3U;
        }
        return 0;
}

static void
describe(struct disk *disk, uint16_t index, volatile void *data, uint32_t length, uint16_t flags) {
        disk->queue.descriptors[index] = (struct descriptor){ (uintptr_t) data, length, flags, index + 1 };
}

static void start_request(struct disk *disk, uint32_t type, uint32_t first_sector, uint32_t sectors) {
        const uint16_t direction = type == VIRTIO_READ ? VIRTIO_DEVICE_WRITES : 0;

        disk->request.type = type;
        disk->request.sector = first_sector;
        describe(disk, 0, &disk->request, sizeof disk->request, VIRTIO_HAS_NEXT);
        describe(disk, 1, &disk->sectors[first_sector], sectors * SECTOR_SIZE, VIRTIO_HAS_NEXT | direction);
        describe(disk, 2, &disk->request_status, sizeof disk->request_status, VIRTIO_DEVICE_WRITES);
        disk->queue.offered.count++;
        port_write_word(disk->port + VIRTIO_QUEUE_NOTIFY, 0);
}

static void start_reading(struct disk *disk) {
        start_request(disk, VIRTIO_READ, 0, RECORDS);
}

static void start_writing(struct disk *disk) {
        const uint32_t number = disk->last_number + 1;

        disk->sectors[number % RECORDS].record = (struct record){ number, disk->boot_number };
        start_request(disk, VIRTIO_WRITE, number % RECORDS, 1);
}

/* The driver takes no feature, not even flushing, so a write is acknowledged only once it is stored. */
static bool open_disk(struct disk *disk, uint32_t boot_number) {
        disk->boot_number = boot_number;
        disk->port = enable_first_disk();
        if (disk->port)
                port_write(disk->port + VIRTIO_STATUS, VIRTIO_RESET); /* the firmware has used it */
        if (!disk->port || port_read_word(disk->port + VIRTIO_QUEUE_SIZE) != QUEUE_SIZE) {
                print_line("NODISK", &boot_number, 1);
                return false;
        }

        port_write(disk->port + VIRTIO_STATUS, VIRTIO_DRIVER_FOUND);
        disk->queue.offered.flags = VIRTIO_NO_INTERRUPT;
        port_write_long(disk->port + VIRTIO_QUEUE_PAGE, (uintptr_t) &disk->queue / PAGE_SIZE);
        port_write(disk->port + VIRTIO_STATUS, VIRTIO_DRIVER_FOUND | VIRTIO_DRIVER_READY);
        start_reading(disk);
        return true;
}

/* Earlier boots must have left an unbroken run of numbers. Only the judge knows where it should end. */
static void expect_earlier_records(struct disk *disk) {
        for (uint32_t i = 0; i < RECORDS; i++) {
                disk->expected[i] = disk->sectors[i].record;
                if (disk->expected[i].number > disk->last_number)
                        disk->last_number = disk->expected[i].number;
        }
        for (uint32_t age = 0; age < RECORDS && age < disk->last_number; age++)
                disk->expected[(disk->last_number - age) % RECORDS].number = disk->last_number - age;
}

static void check_records(struct disk *disk) {
        if (!disk->was_read)
                expect_earlier_records(disk);
        disk->was_read = true;

        for (uint32_t i = 0; i < RECORDS; i++) {
                const struct record found = disk->sectors[i].record, expected = disk->expected[i];

                if (found.number < expected.number)
                        print_line("LOST", &expected.number, 1);
                else if (found.number > expected.number || found.boot_number != expected.boot_number)
                        print_line("FOREIGN", &found.number, 1);
                disk->expected[i] = found;
        }
}

/* Never waits, so the heartbeat goes on while the storage is out of reach. */
static void work_on_disk(struct disk *disk) {
        if (disk->queue.used.count != disk->queue.offered.count)
                return;

        if (disk->request_status != 0) {
                print_line("IOERROR", &disk->last_number, 1);
                start_reading(disk);
        } else if (disk->request.type == VIRTIO_READ) {
                check_records(disk);
                start_writing(disk);
        } else {
                const uint32_t number = ++disk->last_number;

                disk->expected[number % RECORDS] = (struct record){ number, disk->boot_number };
                print_line("W", &number, 1);
                start_reading(disk);
        }
}

static _Noreturn void power_off(uint32_t boot_number) {
        print_line("OFF", &boot_number, 1);
        port_write_word(ACPI_CONTROL, ACPI_POWER_OFF);
        for (;;)
                sleep_until_tick();
}

_Noreturn void guest_main(const struct multiboot_info *boot);

_Noreturn void guest_main(const struct multiboot_info *boot) {
        static struct disk disk;
        const uint32_t boot_number = draw_boot_number();
        const uint32_t free_mib = 1 + boot->upper_kib / 1024 - SPAN_START_MIB;
        const uint32_t wanted_mib = number_after(boot->command_line, " span=");
        const uint32_t span_mib = wanted_mib < free_mib ? wanted_mib : free_mib;
        const uint32_t rate = span_mib ? number_after(boot->command_line, " rate=") : 0;
        struct span span = { .pages = span_mib * (MIB / PAGE_SIZE) };
        uint32_t credit = 0; /* a page costs TICKS_PER_SECOND, so low rates stay exact */

        /* A press is noted only while the button is enabled. */
        if (!number_after(boot->command_line, " deaf="))
                port_write_word(ACPI_ENABLE, ACPI_POWER_BUTTON);
        print_char('\n'); /* a reset may have cut the last line */
        const bool has_disk = number_after(boot->command_line, " disk=") && open_disk(&disk, boot_number);

        for (uint32_t page = 0; number_after(boot->command_line, " fill=") && page < span.pages; page++)
                rewrite_next_page(&span);

        uint32_t lingering_ticks = number_after(boot->command_line, " linger=") * TICKS_PER_SECOND;
        start_timer();
        for (uint32_t tick = 1;; tick++) {
                sleep_until_tick();
                for (credit += rate; credit >= TICKS_PER_SECOND; credit -= TICKS_PER_SECOND)
                        rewrite_next_page(&span);
                if (tick % TICKS_PER_HEARTBEAT == 0) {
                        const uint32_t beat[] = {
                                tick / TICKS_PER_HEARTBEAT, span.bad_pages, boot_number, second_of_day()
                        };

                        print_line("T", beat, sizeof beat / sizeof beat[0]);
                        if (has_disk)
                                work_on_disk(&disk);
                }
                if ((port_read_word(ACPI_STATUS) & ACPI_POWER_BUTTON) && lingering_ticks-- == 0)
                        power_off(boot_number);
        }
}
