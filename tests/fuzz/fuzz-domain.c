/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is a domain's XML. It is refused, or gives a VM that can be judged, and that is the same VM once
 * a move has stamped it. */

#include <errno.h>

#include "agent/libvirt/domain-xml.h"
#include "policy/rules/preflight.h"
#include "tests/fuzz/fuzz.h"

#define STAMP 7

static void judge(const VmInfo *info) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_record_ VmSettings *own = vm_settings_resolve(settings, info->name, info->settings, NULL);

        /* One at a time, since the first refusal would hide the rest. The target finds what the need names.
         */
        LIST_FOREACH(const Need, need, info->needs) {
                g_autoptr(GPtrArray) needs = g_ptr_array_new();
                Need answer = *need;

                answer.found = need->name;
                g_ptr_array_add(needs, &answer);
                for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
                        Error why = { "" };
                        Refusal refusal = preflight_target(settings, own, needs, mechanism, true, &why);

                        g_assert_true(refusal != REFUSAL_OTHER);
                        g_assert_true((refusal == REFUSAL_NONE) == isempty(why.message));
                }
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        g_autofree char *input = g_strndup((const char *) data, size);
        _cleanup_record_ VmInfo *info = NULL, *again = NULL, *new_vm = NULL;

        if (domain_xml_parse_new(input, &new_vm, NULL) >= 0)
                judge(new_vm);

        int r = domain_xml_parse(input, &info, NULL);
        if (r < 0) {
                g_assert_true(r == -EBADMSG);
                return 0;
        }
        g_assert_true(g_uuid_string_is_valid(info->id) && g_utf8_validate(info->name, -1, NULL));
        judge(info);

        _cleanup_free_ char *state = domain_xml_state(false, 0, STAMP, false);
        _cleanup_free_ char *stamped = domain_xml_with_metadata(input, METADATA_STATE, state);
        _cleanup_free_ char *secure = domain_xml_with_passwords(stamped, input);
        g_assert_true(domain_xml_parse(secure, &again, NULL) == 0);
        g_assert_true(again->move_id == STAMP && streq(again->id, info->id) &&
                      streq(again->name, info->name));
        g_assert_true(list_length(again->needs) == list_length(info->needs));
        return 0;
}
