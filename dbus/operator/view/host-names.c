/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Replaces peers' aliases in the fields of records that name hosts or speak of them. */

#include "dbus/operator/view/host-names.h"

#include "base/alloc.h"
#include "dbus/peer/aliases.h"
#include "policy/records/ranked-host.h"
#include "policy/records/roll.h"
#include "policy/roll/facts.h"

/* The keys whose values are hosts, with spaces between. */
static const char *const host_keys[] = {
        "Home",      "Homes", "Host",        "Hosts",        "MovingTo", "Peer",
        "PeerNames", "Peers", "RecoveredOn", "ShadowTarget", "Target",   NULL,
};

/* The keys whose values are the agent's sentences. */
static const char *const sentence_keys[] = {
        "Blocker",     "BrokenRule", "Command",       "Detail",   "Explanation", "LackOfSpares",
        "LastFailure", "Message",    "ModelDetail",   "Obstacle", "PowerDetail", "Problem",
        "Remedy",      "Summary",    "TriggerDetail", "Warnings", NULL,
};

/* A name within quotes, a path or a URI is thus part of a longer word, and stays as it is. */
#define WORD_SEPARATORS " \n(),;"

/* Returns the length of the word without the punctuation or the "'s" that follows it. */
static size_t bare_length(const char *word, size_t length) {
        while (length > 0 && strchr(".:?", word[length - 1]))
                length--;
        return length > 2 && strncmp(word + length - 2, "'s", 2) == 0 ? length - 2 : length;
}

static char *replace_aliases(const BusBackend *backend, const char *text, bool is_sentence) {
        GString *result = g_string_new(NULL);

        for (const char *p = strempty(text); *p;) {
                size_t length = strcspn(p, WORD_SEPARATORS), bare = bare_length(p, length);
                g_autofree char *word = g_strndup(p, bare);
                const char *shown = alias_shown_name(backend->link, word);

                /* In a sentence, the word may as well mean a VM of that name. */
                if (shown != word && is_sentence && agent_vm_by_name(backend->agent, word))
                        shown = word;
                length += strspn(p + length, WORD_SEPARATORS);
                g_string_append(result, shown);
                g_string_append_len(result, p + bare, (gssize) (length - bare));
                p += length;
        }
        return g_string_free(result, false);
}

static bool holds_hosts(const Schema *schema, const Field *field) {
        if (streq(field->name, "Name"))
                return schema == &shown_peer_schema || schema == &ranked_host_schema;

        /* A VM's Hosts= is the operator's own text. */
        if (schema == &roll_vm_schema && streq(field->name, "Hosts"))
                return false;
        return g_strv_contains(host_keys, field->name);
}

static void show_reference(const BusBackend *backend, void **reference) {
        _cleanup_record_ void *original = *reference;

        *reference = host_names_show(backend, original);
}

static void show_string(const BusBackend *backend, const Schema *schema, const Field *field, char **value) {
        bool is_sentence = g_strv_contains(sentence_keys, field->name);

        if (isempty(*value) || (!is_sentence && !holds_hosts(schema, field)))
                return;

        _cleanup_free_ char *original = *value;
        *value = replace_aliases(backend, original, is_sentence);
}

void *host_names_show(const BusBackend *backend, const void *record) {
        /* A roll is larsctl's record, which must come back as it was written. */
        if (!record || !peer_link_has_aliases(backend->link) || record_schema(record) == &roll_schema)
                return record_ref(record);

        const Schema *schema = record_schema(record);
        void *copy = record_copy(record);

        FIELD_FOREACH(field, schema) {
                void *value = field_address(field, copy);

                if (field->type == FIELD_STRING)
                        show_string(backend, schema, field, value);
                else if (field->type == FIELD_RECORD)
                        show_reference(backend, value);
                else if (field->type == FIELD_LIST)
                        for (size_t i = 0; i < list_length(*(GPtrArray **) value); i++)
                                show_reference(backend, &(*(GPtrArray **) value)->pdata[i]);
        }
        return copy;
}

char *host_names_show_text(const BusBackend *backend, const char *text) {
        return replace_aliases(backend, text, true);
}

char *host_names_as_listed(const BusBackend *backend, const char *names) {
        g_auto(GStrv) words = g_strsplit(names, " ", -1);
        GString *listed = g_string_new(NULL);

        for (char **word = words; *word; word++)
                g_string_append_printf(
                        listed, "%s%s", word > words ? " " : "", alias_listed_name(backend->link, *word));
        return g_string_free(listed, false);
}
