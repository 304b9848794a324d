/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Holds back the replies to bus calls that wait for the store or for libvirt. */

#include "dbus/operator/methods/deferred.h"

#include "base/alloc.h"
#include "dbus/records/marshal.h"

#define DEFERRED_MAX 256

typedef struct DeferredReply {
        uint64_t token;
        sd_bus_message *call;
        char *path;
} DeferredReply;

struct DeferredReplies {
        GPtrArray *waiting; /* DeferredReply */
        uint64_t last_token;
};

static void deferred_reply_free(void *pointer) {
        DeferredReply *reply = pointer;

        sd_bus_message_unref(reply->call);
        free(reply->path);
        free(reply);
}

DeferredReplies *deferred_replies_new(void) {
        DeferredReplies *replies = new0(DeferredReplies, 1);

        replies->waiting = g_ptr_array_new_with_free_func(deferred_reply_free);
        return replies;
}

void deferred_replies_free(DeferredReplies *replies) {
        g_ptr_array_unref(replies->waiting);
        free(replies);
}

int deferred_replies_check_limit(const DeferredReplies *replies, sd_bus_error *error) {
        if (replies->waiting->len < DEFERRED_MAX)
                return 0;
        return sd_bus_error_set(error,
                                SD_BUS_ERROR_LIMITS_EXCEEDED,
                                "Too many changes are waiting for the disk or for libvirt; try again.");
}

uint64_t deferred_replies_add(DeferredReplies *replies, sd_bus_message *call, const char *path) {
        DeferredReply *reply = new0(DeferredReply, 1);

        *reply = (DeferredReply){ ++replies->last_token, sd_bus_message_ref(call), xstrdup(path) };
        g_ptr_array_add(replies->waiting, reply);
        return reply->token;
}

void deferred_replies_finish(DeferredReplies *replies, uint64_t token, const char *failure) {
        _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;

        LIST_FOREACH(DeferredReply, reply, replies->waiting) {
                if (reply->token != token)
                        continue;

                if (failure)
                        (void) sd_bus_reply_method_errno(
                                reply->call,
                                bus_error_set_text(&error, SD_BUS_ERROR_FAILED, failure),
                                &error);
                else
                        (void) sd_bus_reply_method_return(
                                reply->call, reply->path ? "o" : NULL, reply->path);
                g_ptr_array_remove_fast(replies->waiting, reply);
                return;
        }
}

void deferred_replies_cancel(DeferredReplies *replies) {
        g_ptr_array_set_size(replies->waiting, 0);
}
