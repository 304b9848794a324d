/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What the checks of "larsctl doctor" share: reporting a finding, and running a tool. */

#include "cli/doctor/checks.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "cli/doctor/doctor.h"
#include "cli/util/subprocess.h"

DEFINE_NAMES(result_names,
             [RESULT_OK] = "ok",
             [RESULT_SKIPPED] = "skipped",
             [RESULT_WARNING] = "warning",
             [RESULT_FAILURE] = "failure");

DEFINE_SCHEMA(finding_schema,
              Finding,
              STRING_FIELD("Check", Finding, check),
              STRING_FIELD("Host", Finding, host),
              ENUM_FIELD("Result", Finding, result, result_names),
              STRING_FIELD("Message", Finding, message),
              STRING_FIELD("Remedy", Finding, remedy));

void findings_add(GPtrArray **findings,
                  const char *check,
                  const char *host,
                  FindingResult result,
                  const char *remedy,
                  const char *format,
                  ...) {
        Finding *finding = record_new(&finding_schema);
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        text_repair_utf8(message);
        *finding = (Finding){ xstrdup(check), xstrdup(host), result, xstrdup(message), xstrdup(remedy) };
        list_append(findings, finding);
}

#define VIRSH_TIMEOUT "20s"

int doctor_virsh(
        const char *uri, const char *command, const char *argument, char **ret_output, Error *error) {
        Error why;

        int r = subprocess_run(
                ARGV("timeout", VIRSH_TIMEOUT, "virsh", "--quiet", "--connect", uri, command, argument),
                ret_output,
                &why);
        if (r >= 0)
                return 0;
        return error_set(error, r, "%s", isempty(why.message) ? "no answer in " VIRSH_TIMEOUT : why.message);
}

bool doctor_uses_tls(const ShownHost *host) {
        const char *uri = strempty(host->migration_uri);

        return !g_str_has_prefix(uri, "qemu+ssh") && !g_str_has_prefix(uri, "qemu+libssh");
}
