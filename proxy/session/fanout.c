/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Collects replies from the links' threads, and gives up on hosts that show no life. */

#include "proxy/session/fanout.h"

#include <errno.h>

#include "base/alloc.h"
#include "proxy/agent/directory.h"
#include "proxy/hosts/suspects.h"
#include "proxy/hosts/threads.h"
#include "proxy/rpc/procedures.h"

#define PROBE_USEC (50 * USEC_PER_MSEC)
/* Long enough for a loaded host to shake hands, or to answer a ping. */
#define PATIENCE_USEC (3 * USEC_PER_SEC)
#define UNWATCHED_PATIENCE_USEC USEC_PER_SEC
#define SUSPECT_PATIENCE_USEC (200 * USEC_PER_MSEC)

typedef struct FanoutQuestion {
        HostAnswer answer; /* first, so that a question serves as its answer */
        Fanout *fanout;
        RpcMessage *call;
        HostLink *link;
        usec_t patience_usec;
} FanoutQuestion;

/* A reply may come after its question was given up, so each that is awaited holds a reference. */
struct Fanout {
        ProxySession *session; /* borrowed, and used only by the thread that asks */
        GMutex lock;
        GCond answered;
        GPtrArray *questions;
        size_t n_awaited;
};

static void question_free(void *pointer) {
        FanoutQuestion *question = pointer;

        free(question->answer.host);
        rpc_message_unref(question->answer.reply);
        rpc_message_unref(question->call);
        link_unref(question->link);
        free(question);
}

Fanout *fanout_new(ProxySession *session) {
        Fanout *fanout = g_atomic_rc_box_new0(Fanout);

        fanout->session = session;
        fanout->questions = g_ptr_array_new_with_free_func(question_free);
        g_mutex_init(&fanout->lock);
        g_cond_init(&fanout->answered);
        return fanout;
}

static void fanout_done(void *pointer) {
        Fanout *fanout = pointer;

        g_ptr_array_unref(fanout->questions);
        g_mutex_clear(&fanout->lock);
        g_cond_clear(&fanout->answered);
}

void fanout_unref(Fanout *fanout) {
        g_atomic_rc_box_release_full(fanout, fanout_done);
}

/* The first answer counts. Returns whether this was it. */
static bool set_answer(FanoutQuestion *question, const RpcMessage *reply) {
        Fanout *fanout = question->fanout;
        HOLD_LOCK(&fanout->lock);

        if (question->answer.reply)
                return false;
        question->answer.reply = rpc_message_ref(reply);
        if (--fanout->n_awaited == 0)
                g_cond_signal(&fanout->answered);
        return true;
}

static bool leave_unanswered(FanoutQuestion *question, const char *text) {
        _cleanup_rpc_ RpcMessage *reply = rpc_unanswered_new(question->call, text);

        return set_answer(question, reply);
}

static void on_reply(void *userdata, const RpcMessage *reply) {
        FanoutQuestion *question = userdata;

        (void) set_answer(question, reply);
        fanout_unref(question->fanout);
}

static FanoutQuestion *
add_question(Fanout *fanout, const char *host, const RpcMessage *call, usec_t patience_usec) {
        HOLD_LOCK(&fanout->lock);
        FanoutQuestion *question = new0(FanoutQuestion, 1);

        *question = (FanoutQuestion){
                { xstrdup(host) }, fanout, rpc_message_ref(call), .patience_usec = patience_usec
        };
        g_ptr_array_add(fanout->questions, question);
        fanout->n_awaited++;
        return question;
}

/* Takes over the reference to the link. */
static void send_question(FanoutQuestion *question, HostLink *link) {
        question->link = link;
        (void) g_atomic_rc_box_acquire(question->fanout);
        link_call(link, question->call, question->patience_usec != USEC_INFINITY, on_reply, question);
}

static void ask(Fanout *fanout, const char *host, const RpcMessage *call, bool only_reads) {
        usec_t patience_usec = is_suspect(host) ? SUSPECT_PATIENCE_USEC : PATIENCE_USEC;
        FanoutQuestion *question =
                add_question(fanout, host, call, only_reads ? patience_usec : USEC_INFINITY);
        HostLink *link = NULL;
        Error error;

        if (session_link(fanout->session, host, &link, &error) < 0)
                (void) leave_unanswered(question, error.message);
        else
                send_question(question, link);
}

void fanout_ask(Fanout *fanout, const char *host, const RpcMessage *call) {
        ask(fanout, host, call, true);
}

void fanout_ask_unwatched(Fanout *fanout, const RpcMessage *call) {
        _cleanup_list_ GPtrArray *hosts = NULL;

        (void) directory_hosts(&hosts, NULL);
        LIST_FOREACH(const DirectoryHost, host, hosts) {
                HostLink *link;

                if (host->unwatched && session_link_to(fanout->session, host, &link, NULL) >= 0)
                        send_question(
                                add_question(fanout,
                                             host->name,
                                             call,
                                             is_suspect(host->name) ? PROBE_USEC : UNWATCHED_PATIENCE_USEC),
                                link);
        }
}

int fanout_ask_all(Fanout *fanout, const RpcMessage *call, const char *except, Error *error) {
        _cleanup_list_ GPtrArray *hosts = NULL;

        int r = directory_hosts(&hosts, error);
        LIST_FOREACH(const DirectoryHost, host, hosts)
                if (!streq(host->name, except))
                        fanout_ask(fanout, host->name, call);
        return r;
}

static bool await_answers(Fanout *fanout, usec_t usec) {
        HOLD_LOCK(&fanout->lock);

        if (fanout->n_awaited > 0)
                cond_wait_for(&fanout->answered, &fanout->lock, usec);
        return fanout->n_awaited == 0;
}

static bool is_awaited(const FanoutQuestion *question) {
        HOLD_LOCK(&question->fanout->lock);

        return !question->answer.reply;
}

static void give_up_if_silent(FanoutQuestion *question) {
        if (question->patience_usec == USEC_INFINITY || !is_awaited(question) ||
            link_probe(question->link) < question->patience_usec)
                return;

        _cleanup_free_ char *text = xasprintf("libvirt on %s doesn't answer.", question->answer.host);
        if (leave_unanswered(question, text))
                suspects_add(question->answer.host);
}

const GPtrArray *fanout_wait(Fanout *fanout) {
        /* A suspect that has been silent on this link for long enough isn't waited for again. */
        LIST_FOREACH(FanoutQuestion, question, fanout->questions)
                if (question->patience_usec <= SUSPECT_PATIENCE_USEC)
                        give_up_if_silent(question);

        while (!await_answers(fanout, PROBE_USEC))
                LIST_FOREACH(FanoutQuestion, question, fanout->questions)
                        give_up_if_silent(question);
        return fanout->questions;
}

static RpcMessage *
ask_one(ProxySession *session, const char *host, const RpcMessage *call, bool only_reads) {
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);

        ask(fanout, host, call, only_reads);
        return rpc_message_ref(((const HostAnswer *) fanout_wait(fanout)->pdata[0])->reply);
}

RpcMessage *host_ask(ProxySession *session, const char *host, const RpcMessage *call) {
        return ask_one(session, host, call, true);
}

RpcMessage *host_command(ProxySession *session, const char *host, const RpcMessage *call) {
        _cleanup_link_ HostLink *link = NULL;
        Error error;

        if (host_link(session, host, &link, &error) < 0)
                return rpc_unanswered_new(call, error.message);
        return ask_one(session, host, call, false);
}

int host_check(ProxySession *session, const char *host, Error *error) {
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_GET_LIB_VERSION, NULL);
        _cleanup_rpc_ RpcMessage *reply = host_ask(session, host, call);

        return reply->unanswered ? reply_to_error(reply, error) : 0;
}

int host_link(ProxySession *session, const char *host, HostLink **ret, Error *error) {
        int r = is_suspect(host) ? host_check(session, host, error) : 0;

        return r < 0 ? r : session_link(session, host, ret, error);
}

int reply_to_error(const RpcMessage *reply, Error *error) {
        _cleanup_free_ char *text = rpc_error_text(reply);

        return error_set(error, reply->unanswered ? -EHOSTDOWN : -EIO, "%s", text);
}
