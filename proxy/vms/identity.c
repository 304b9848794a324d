/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reads no more of a VM's XML than what identifies it. */

#include "proxy/vms/identity.h"

#include <errno.h>
#include <libxml/xmlerror.h>

#include "agent/libvirt/xml.h"
#include "base/alloc.h"
#include "proxy/vms/find.h"

void vm_identity_done(VmIdentity *identity) {
        free(TAKE_PTR(identity->name));
        free(TAKE_PTR(identity->uuid));
}

static int explain_bad_xml(Error *error) {
        const xmlError *cause = xmlGetLastError();

        if (cause && cause->message)
                error_format(error,
                             "line %d: %.*s",
                             cause->line,
                             (int) strcspn(cause->message, "\n"),
                             cause->message);
        else
                error_format(error, "the document is empty, too large, or has a DOCTYPE");
        xmlResetLastError();
        return -EBADMSG;
}

int vm_identity_read(const char *xml, VmIdentity *ret, Error *error) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        UuidText uuid;

        if (!document)
                return explain_bad_xml(error);

        _cleanup_free_ char *name = xml_string(xml_root(document), "string(/domain/name[1])");
        if (!name)
                return error_set(error, -EBADMSG, "there is no <domain> with a <name>");

        /* Without a UUID of its own, libvirt takes that of the SMBIOS table. */
        _cleanup_free_ char *text = xml_string(xml_root(document), "string(/domain/uuid[1])");
        if (!text)
                text = xml_string(xml_root(document), "string(/domain/sysinfo/system/entry[@name='uuid'])");
        if (text && !uuid_parse(text, &uuid))
                return error_set(error, -EBADMSG, "\"%s\" is not a UUID", text);

        *ret = (VmIdentity){ TAKE_PTR(name), text ? xstrdup(uuid.text) : NULL };
        return 0;
}

static int
find_at_rest(ProxySession *session, const char *name, const char *uuid, char **ret, Error *error) {
        _cleanup_record_ DirectoryVm *settled = NULL;
        _cleanup_found_vm_ FoundVm vm = { 0 };

        int r = vm_look_up(session, name, uuid, &vm, error);
        if (r >= 0 && vm.place->moving_to)
                r = vm_await_rest(session, name, uuid, MOVE_PATIENCE_USEC, &settled, error);
        if (r >= 0)
                *ret = xstrdup(settled ? settled->host : vm.place->host);
        return r;
}

int vm_find_holder(ProxySession *session, const VmIdentity *identity, char **ret, Error *error) {
        int r = identity->uuid ? find_at_rest(session, NULL, identity->uuid, ret, error) : -ENOENT;

        return r == -ENOENT ? find_at_rest(session, identity->name, NULL, ret, error) : r;
}
