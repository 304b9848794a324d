/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The lab's guest: a 32-bit multiboot kernel that shows whether a move kept it intact. Ten times a second it
 * prints "T <counter> <bad pages> <boot> <second of the day>;" on the first serial port. Lost memory raises
 * the number of bad pages, and a reboot resets the counter and draws a new boot number. At the power button
 * it prints "OFF <boot>;" and powers off.
 *
 * Command line: rate=<pages rewritten a second> span=<MiB they cycle through> deaf=<1 to ignore the button>
 */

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

static _Noreturn void power_off(uint32_t boot_number) {
        print_line("OFF", &boot_number, 1);
        port_write_word(ACPI_CONTROL, ACPI_POWER_OFF);
        for (;;)
                sleep_until_tick();
}

_Noreturn void guest_main(const struct multiboot_info *boot);

_Noreturn void guest_main(const struct multiboot_info *boot) {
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
                }
                if (port_read_word(ACPI_STATUS) & ACPI_POWER_BUTTON)
                        power_off(boot_number);
        }
}
