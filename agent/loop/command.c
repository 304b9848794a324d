/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs a command as a child process, keeps its output or the end of that, and reaps it from the event
 * loop. */

#include "agent/loop/command.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/command-line.h"
#include "base/text.h"

#define TAIL_BYTES 400
/* A pipe's usual capacity, so that one read gets all that a command has left behind. */
#define READ_BYTES (64 * 1024)
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A pipe from the command, and what has come through it. */
typedef struct Stream {
        sd_event_source *source; /* NULL unless it is open */
        GString *text;
} Stream;

struct Command {
        char *program;
        pid_t pid; /* 0 unless it has yet to be reaped */
        sd_event_source *exit, *timer;
        Stream tail;   /* the end of standard error, and of standard output unless that is kept */
        Stream output; /* standard output, if it is kept */
        size_t output_bytes_max;
        usec_t timeout_usec;
        int result; /* as far as it is known before the exit */
        Error failure;
        CommandDone done;
        void *userdata;
};

/* Returns whether it has read anything. */
static bool read_stream(Stream *stream) {
        char buffer[READ_BYTES];

        if (!stream->source)
                return false;

        ssize_t size = read(sd_event_source_get_io_fd(stream->source), buffer, sizeof buffer);
        if (size > 0)
                g_string_append_len(stream->text, buffer, size);
        else if (size == 0 || errno != EAGAIN)
                stream->source = sd_event_source_disable_unref(stream->source);
        return size > 0;
}

/* Returns whether more of the output that is kept may be waiting. */
static bool read_output(Command *command) {
        GString *tail = command->tail.text;

        read_stream(&command->tail);
        if (tail->len > TAIL_BYTES)
                g_string_erase(tail, 0, (gssize) (tail->len - TAIL_BYTES));

        bool has_read = read_stream(&command->output);
        if (command->output.text->len > command->output_bytes_max) {
                command->output.source = sd_event_source_disable_unref(command->output.source);
                command->result = error_set(&command->failure,
                                            -EFBIG,
                                            "%s printed more than %s",
                                            command->program,
                                            FORMAT_SIZE(command->output_bytes_max));
        }
        return has_read;
}

static int
on_output(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events, void *data) {
        Command *command = data;

        read_output(command);
        if (command->result < 0)
                timer_set(command->timer, clock_now());
        return 0;
}

static const char *last_line(Command *command) {
        char *text = g_strstrip(command->tail.text->str), *newline = strrchr(text, '\n');

        text_repair_utf8(text);
        return newline ? newline + 1 : text;
}

static void stop_watching(Command *command) {
        command->exit = sd_event_source_disable_unref(command->exit);
        command->tail.source = sd_event_source_disable_unref(command->tail.source);
        command->output.source = sd_event_source_disable_unref(command->output.source);
        command->timer = sd_event_source_disable_unref(command->timer);
}

static void finish(Command *command) {
        const char *line = last_line(command);
        Error failure; /* outlives the command, which `done` may free */

        error_format(&failure, "%s%s%s", command->failure.message, isempty(line) ? "." : ": ", line);
        stop_watching(command);
        command->done(command->userdata, command->result, command->result == 0 ? NULL : failure.message);
}

static int judge(const Command *command, int status, Error *error) {
        const char *program = command->program;

        if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
                return 0;
        if (WIFEXITED(status))
                return error_set(error,
                                 WEXITSTATUS(status),
                                 "%s exited with status %d",
                                 program,
                                 WEXITSTATUS(status));
        return error_set(error, -EINTR, "%s was killed by signal %d", program, WTERMSIG(status));
}

static int on_end(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events, void *data) {
        Command *command = data;
        int status = 0;

        if (waitpid(command->pid, &status, 0) < 0)
                command->result = error_set(&command->failure, -ECHILD, "%s was lost", command->program);
        else
                command->result = judge(command, status, &command->failure);
        command->pid = 0;
        /* Where pages are large, a pipe holds more than one read takes. */
        while (read_output(command))
                continue;
        finish(command);
        return 0;
}

static void *reap(void *pid) {
        (void) waitpid(GPOINTER_TO_INT(pid), NULL, 0);
        return NULL;
}

/* A process that is stuck in the kernel outlasts SIGKILL, so the loop doesn't wait for it. */
static void abandon(Command *command) {
        if (command->pid == 0)
                return;

        (void) kill(-command->pid, SIGKILL);
        g_thread_unref(g_thread_new("reaper", reap, GINT_TO_POINTER(command->pid)));
        command->pid = 0;
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *data) {
        Command *command = data;

        if (command->result == 0)
                command->result = error_set(&command->failure,
                                            -ETIMEDOUT,
                                            "%s did not finish within %s",
                                            command->program,
                                            FORMAT_DURATION(command->timeout_usec));
        read_output(command);
        abandon(command);
        finish(command);
        return 0;
}

/* In the child. The daemon blocks and ignores signals, which a program would inherit. */
static void prepare_child(_unused_ void *data) {
        sigset_t none;

        sigemptyset(&none);
        (void) sigprocmask(SIG_SETMASK, &none, NULL);
        (void) signal(SIGPIPE, SIG_DFL);
        (void) signal(SIGXFSZ, SIG_DFL);
        (void) setpgid(0, 0);
}

static char **join(const char *const *first, const char *const *second) {
        GPtrArray *all = g_ptr_array_new();

        for (; *first; first++)
                g_ptr_array_add(all, g_strdup(*first));
        for (; second && *second; second++)
                g_ptr_array_add(all, g_strdup(*second));
        g_ptr_array_add(all, NULL);
        return (char **) g_ptr_array_free(all, false);
}

static int spawn(Command *command, const CommandSpec *spec, char **words, int output_fd, int error_fd) {
        _cleanup_free_ char *path = xasprintf("PATH=%s", getenv("PATH") ?: DEFAULT_PATH);
        _cleanup_free_ char *tmpdir = xasprintf("TMPDIR=%s", g_get_tmp_dir());
        g_auto(GStrv) environment = join((const char *[]){ path, tmpdir, NULL }, spec->environment);
        g_auto(GStrv) argv = join((const char *const *) words, spec->arguments);
        g_autoptr(GError) cause = NULL;

        if (g_spawn_async_with_fds("/",
                                   argv,
                                   environment,
                                   G_SPAWN_DO_NOT_REAP_CHILD,
                                   prepare_child,
                                   NULL,
                                   &command->pid,
                                   -1,
                                   output_fd,
                                   error_fd,
                                   &cause))
                return 0;

        command->pid = 0;
        return error_set(&command->failure,
                         cause->code == G_SPAWN_ERROR_NOENT ? -ENOENT : -EIO,
                         "%s",
                         cause->message);
}

static sd_event_source *watch(sd_event *loop, int fd, sd_event_io_handler_t handler, Command *command) {
        sd_event_source *source = NULL;

        must_succeed(sd_event_add_io(loop, &source, fd, EPOLLIN, handler, command), "watch a command");
        (void) sd_event_source_set_io_fd_own(source, true);
        return source;
}

/* Returns the end of a new pipe that the command writes to, or -errno. */
static int open_stream(sd_event *loop, Command *command, Stream *stream) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_set(
                        &command->failure, -EIO, "Cannot run %s: %s", command->program, g_strerror(errno));

        (void) fcntl(ends[0], F_SETFL, O_NONBLOCK);
        stream->source = watch(loop, ends[0], on_output, command);
        return ends[1];
}

static int launch(sd_event *loop, Command *command, const CommandSpec *spec) {
        g_auto(GStrv) words = NULL;

        if (command_line_split(spec->line, &words, NULL) < 0)
                return error_set(&command->failure, -EINVAL, "%s is not a command", strempty(spec->line));
        command->program = xstrdup(words[0]);

        int error_fd = open_stream(loop, command, &command->tail);
        if (error_fd < 0)
                return error_fd;

        int output_fd = spec->output_bytes_max > 0 ? open_stream(loop, command, &command->output) : error_fd;
        int r = output_fd < 0 ? output_fd : spawn(command, spec, words, output_fd, error_fd);
        if (output_fd >= 0 && output_fd != error_fd)
                close(output_fd);
        close(error_fd);
        if (r < 0)
                return r;

        int fd = (int) syscall(SYS_pidfd_open, command->pid, 0);
        if (fd < 0)
                return error_set(
                        &command->failure, -EIO, "Cannot watch %s: %s", words[0], g_strerror(errno));
        command->exit = watch(loop, fd, on_end, command);
        return 0;
}

Command *command_start(sd_event *loop, const CommandSpec *spec, CommandDone done, void *userdata) {
        Command *command = new0(Command, 1);

        *command = (Command){ .tail.text = g_string_new(NULL),
                              .output.text = g_string_new(NULL),
                              .output_bytes_max = spec->output_bytes_max,
                              .timer = timer_new(loop, on_timer, command),
                              .timeout_usec = spec->timeout_usec,
                              .done = done,
                              .userdata = userdata };
        command->result = launch(loop, command, spec);
        timer_start(command->timer, command->result < 0 ? 0 : spec->timeout_usec);
        return command;
}

const char *command_output(const Command *command) {
        return command->output.text->str;
}

void command_free(Command *command) {
        if (!command)
                return;

        abandon(command);
        stop_watching(command);
        g_string_free(command->tail.text, true);
        g_string_free(command->output.text, true);
        free(command->program);
        free(command);
}
