/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Words the commands that free a VM from one of its needs. Each Remedy is a row of `commands`. */

#include "policy/rules/remedy.h"

#include "base/alloc.h"

#define PLAIN_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=.,:/@"

/* In a command, these words stand for the VM, and for the need's arguments in that XML. */
#define VM "VM"
#define ARGUMENTS "ARGUMENTS"

typedef struct RemedyCommands {
        const char *action;
        const char *running; /* NULL if a running VM can't be changed so */
        const char *defined;
        const char *both;    /* if one command can change both */
        const char *setting; /* in place of these three, for one that changes what larsd does with the VM */
} RemedyCommands;

#define VIRSH(command) \
        "virsh " command " --live", "virsh " command " --config", "virsh " command " --live --config"
#define SET(assignment) .setting = "larsctl set " VM " " assignment
#define REMOVE_DEVICE "virt-xml " VM " --remove-device " ARGUMENTS

static const RemedyCommands commands[REMEDY_COUNT] = {
        [REMEDY_EJECT] = { "Eject it", VIRSH("change-media " VM " " ARGUMENTS " --eject") },
        [REMEDY_DETACH_DISK] = { "Detach it", VIRSH("detach-disk " VM " " ARGUMENTS) },
        [REMEDY_UNPLUG] = { "Detach it",
                            "virsh detach-device-alias " VM " " ARGUMENTS " --live",
                            REMOVE_DEVICE },
        [REMEDY_REMOVE] = { "Remove it", NULL, REMOVE_DEVICE },
        [REMEDY_CHANGE] = { "Change it", NULL, "virt-xml " VM " --edit " ARGUMENTS },
        [REMEDY_EDIT] = { "Change it", NULL, "virsh edit " VM },
        [REMEDY_END_AT_POWEROFF] = { "Change it", VIRSH("set-lifecycle-action " VM " poweroff destroy") },
        [REMEDY_ALLOW_LIVE] = { "Allow live migration", SET("Mechanisms=live") },
        [REMEDY_ALLOW_RESTART] = { "Allow a restart", SET("Mechanisms=live,restart") },
        [REMEDY_COPY_DISKS] = { "To have it copied", SET("CopyDisks=yes") },
        [REMEDY_SAVE_IN_DRAIN] = { "To have a drain save the VM on its own host instead",
                                   SET("DrainFallback=save") },
        [REMEDY_RESUME] = { "To do so", "virsh resume " VM },
        [REMEDY_RESUME_BRIEFLY] = { "To do so", "virsh resume " VM " && virsh suspend " VM },
        [REMEDY_ABORT_JOB] = { "To end it now", "virsh domjobabort " VM },
        [REMEDY_ABORT_BLOCK_JOB] = { "To end it now", "virsh blockjob " VM " " ARGUMENTS " --abort" },
};

static const char *const causes[ORIGIN_COUNT] = {
        [ORIGIN_RUNNING] = "The cause is in the running VM.",
        [ORIGIN_RUNNING_ONLY] = "The cause is in the running VM only.",
        [ORIGIN_DEFINITION] = "The cause is in its definition only.",
        [ORIGIN_BOTH] = "The cause is in the running VM and in its definition.",
        [ORIGIN_SHUT_OFF] = "The cause is in its definition.",
};

static bool consists_of(const char *text, const char *characters) {
        return !isempty(text) && !text[strspn(text, characters)];
}

char *shell_word(const char *text) {
        g_autofree char *quoted = g_shell_quote(text);

        return xstrdup(consists_of(text, PLAIN_CHARACTERS) ? text : quoted);
}

char *shell_word_for_vm(const char *name, const char *id) {
        return shell_word(isempty(name) || name[0] == '-' ? strempty(id) : name);
}

/* It is the UUID if virsh would take the name for an id or an option. */
static char *word_for_vm(const GPtrArray *needs) {
        const Need *identity = needs_find(needs, NEED_IDENTITY, NULL);
        if (!identity)
                return xstrdup(VM);

        const char *name = strempty(identity->name);
        bool ambiguous = name[0] == '-' || consists_of(name, G_CSET_DIGITS "+ ");

        return shell_word(ambiguous ? strempty(identity->value) : name);
}

/* Returns NULL if there is no such command, or if it lacks its arguments. */
static char *fill_in(const char *command, const char *vm_word, const char *arguments) {
        if (!command || (strstr(command, ARGUMENTS) && isempty(arguments)))
                return NULL;

        g_auto(GStrv) words = g_strsplit(command, " ", -1);
        g_auto(GStrv) argument_words = g_strsplit(strempty(arguments), " ", -1);
        g_autoptr(GString) line = g_string_new(NULL);

        for (char **word = words; *word; word++) {
                if (!streq(*word, ARGUMENTS)) {
                        g_string_append_printf(line, " %s", streq(*word, VM) ? vm_word : *word);
                        continue;
                }
                for (char **argument = argument_words; *argument; argument++) {
                        _cleanup_free_ char *quoted = shell_word(*argument);

                        g_string_append_printf(line, " %s", quoted);
                }
        }
        return xstrdup(line->str + 1);
}

/* Returns NULL if there is nothing to advise. */
static char *advice(const Need *need, Remedy remedy, const char *vm_word) {
        const RemedyCommands *row = &commands[remedy];
        const char *action = row->action;
        _cleanup_free_ char *running = fill_in(row->running, vm_word, need->arguments);
        _cleanup_free_ char *defined = fill_in(row->defined, vm_word, need->defined_arguments);
        _cleanup_free_ char *both = fill_in(row->both, vm_word, need->arguments);
        _cleanup_free_ char *setting = fill_in(row->setting, vm_word, NULL);

        if (setting)
                return xasprintf("%s: %s", action, setting);
        if (need->origin == ORIGIN_DEFINITION || need->origin == ORIGIN_SHUT_OFF)
                return defined ? xasprintf("%s: %s", action, defined) : NULL;
        if (need->origin == ORIGIN_BOTH && both && streq(need->arguments, need->defined_arguments))
                return xasprintf("%s: %s", action, both);
        /* The definition comes first, since a guest may not let a device go. */
        if (need->origin == ORIGIN_BOTH && running && defined)
                return xasprintf("%s: %s && %s", action, defined, running);
        if (need->origin == ORIGIN_BOTH && defined)
                return xasprintf("%s, and then shut the VM down and start it again: %s", action, defined);
        if (running)
                return xasprintf("%s: %s", action, running);
        if (need->origin == ORIGIN_RUNNING_ONLY && action)
                return xasprintf("Shut the VM down, and then start it again: virsh shutdown %s", vm_word);
        return need->origin == ORIGIN_RUNNING && row->defined
                       ? xstrdup("It has no definition, so create it again without that.")
                       : NULL;
}

static void append(Error *why, const char *sentence) {
        /* A command that is cut short could be another command. */
        if (sentence && strlen(why->message) + 1 + strlen(sentence) < sizeof why->message)
                error_format(why, "%s %s", why->message, sentence);
}

void remedy_append(const GPtrArray *needs, const Need *need, Remedy remedy, Error *why) {
        if (!why)
                return;

        _cleanup_free_ char *vm_word = word_for_vm(needs);
        _cleanup_free_ char *sentence = advice(need, remedy, vm_word);

        append(why, causes[need->origin]);
        append(why, sentence);
}
